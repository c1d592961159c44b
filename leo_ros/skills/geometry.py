"""What an arm's driver computes without a planner: frames, boxes, lines and their timing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, Slerp

from leo_ros.perception import oriented
from leo_ros.perception.oriented import Pose
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.sensors.transforms import pose_matrix
from leo_ros.skills.arm import Code, Failure, Load

SUPPORT = "leo_support"
"""The name of the table's box."""
_LEVEL = np.cos(np.radians(5))
_TURN = 0.05
"""Radians of the tool's rotation between two poses of a line."""
_SINK = 0.005
"""How far under the table's top its box ends, so that what stands on it is clear of it."""


def to_matrix(pose: Pose) -> np.ndarray:
    return pose_matrix(pose.position, pose.orientation)


def to_pose(matrix: np.ndarray) -> Pose:
    return Pose(matrix[:3, 3].copy(), Rotation.from_matrix(matrix[:3, :3]).as_quat())


def offset_matrix(xyz_rpy: np.ndarray) -> np.ndarray:
    """As a URDF's origin is read: roll, pitch and yaw about the fixed axes."""
    return pose_matrix(xyz_rpy[:3], Rotation.from_euler("xyz", xyz_rpy[3:]).as_quat())


def box_of(item: SceneObject) -> oriented.Box:
    return oriented.Box(item.center, Rotation.from_quat(item.orientation).as_matrix(), item.size)


def transformed(scene: Scene, matrix: np.ndarray, frame_id: str) -> Scene:
    """The scene in another frame. Raises Failure unless that frame's z is the scene's up."""
    viewpoint = matrix @ scene.viewpoint
    if viewpoint[2, 2] < _LEVEL:
        tilt = np.degrees(np.arccos(viewpoint[2, 2].clip(-1, 1)))
        message = f"The z axis of '{frame_id}' is {tilt:.0f} degrees from the map's up."
        raise Failure(Code.WRONG_FRAME, message)

    def move(item: SceneObject) -> SceneObject:
        pose = to_pose(matrix @ Box.of(item).matrix)
        points = oriented.transform(matrix, item.points).astype(np.float32)
        return replace(item, center=pose.position, orientation=pose.orientation, points=points)

    return Scene(tuple(map(move, scene.objects)), viewpoint, scene.stamp, frame_id)


def transformed_parts(parts: Sequence[Part], matrix: np.ndarray) -> list[Part]:
    """The parts in another frame, with their grasps and their parents."""
    moved: dict[Part, Part] = {}

    def move(part: Part) -> Part:
        if part not in moved:
            grasp = part.grasp and to_pose(matrix @ to_matrix(part.grasp))
            parent = part.parent and move(part.parent)
            moved[part] = replace(part.moved(matrix), grasp=grasp, parent=parent)
        return moved[part]

    return [move(part) for part in parts]


@dataclass(frozen=True, eq=False)
class Box:
    matrix: np.ndarray
    """The pose of its centre."""
    size: np.ndarray

    @classmethod
    def of(cls, item: SceneObject) -> Box:
        return cls(pose_matrix(item.center, item.orientation), np.maximum(item.size, 0.001))

    def moved(self, matrix: np.ndarray) -> Box:
        return Box(matrix @ self.matrix, self.size)

    def distance(self, points: np.ndarray) -> np.ndarray:
        local = (points - self.matrix[:3, 3]) @ self.matrix[:3, :3]
        return np.linalg.norm((np.abs(local) - self.size / 2).clip(0), axis=-1)

    def capsule(self, margin: float = 0.015) -> np.ndarray:
        """One that holds the box; see `sensors.body`."""
        longest = int(self.size.argmax())
        half = self.matrix[:3, longest] * self.size[longest] / 2
        radius = np.linalg.norm(np.delete(self.size, longest)) / 2 + margin
        return np.array([*(self.matrix[:3, 3] - half), *(self.matrix[:3, 3] + half), radius])


def padded(boxes: dict[str, Box], margin: float) -> dict[str, Box]:
    """Grown on each side; but for the support, on which the robot may stand."""
    return {
        name: box if name == SUPPORT else Box(box.matrix, box.size + 2 * margin)
        for name, box in boxes.items()
    }


def carried(load: Load, tip: Pose) -> Box:
    """Where the load is when the tool's tip is at `tip`."""
    return Box.of(load.item).moved(to_matrix(tip) @ np.linalg.inv(to_matrix(load.taken_at)))


def table_box(top: np.ndarray, thickness: float = 0.05) -> Box:
    """From the top's least x y, its greatest x y and its z."""
    centre = [*(top[:2] + top[2:4]) / 2, top[4] - _SINK - thickness / 2]
    return Box(pose_matrix(centre, (0, 0, 0, 1)), np.array([*(top[2:4] - top[:2]), thickness]))


def tool_box(offset: np.ndarray, radius: float, bare: float = 0.03) -> Box:
    """Round the tool, in the flange's frame, but for the `bare` stretch that ends in its tip."""
    length = max(float(np.linalg.norm(offset[:3, 3])) - bare, 0.001)
    centre = offset @ pose_matrix((0, 0, -bare - length / 2), (0, 0, 0, 1))
    return Box(centre, np.array([2 * radius, 2 * radius, length]))


def line(start: Pose, end: Pose, spacing: float) -> list[Pose]:
    """Evenly spaced poses after `start`, up to and with `end`."""
    way, turns = (
        end.position - start.position,
        Rotation.from_quat([start.orientation, end.orientation]),
    )
    angle = (turns[0].inv() * turns[1]).magnitude()
    count = int(max(np.linalg.norm(way) / spacing, angle / _TURN)) + 1
    shares = np.linspace(0, 1, count + 1)[1:]
    quaternions = Slerp([0, 1], turns)(shares).as_quat()
    return [Pose(start.position + s * way, q) for s, q in zip(shares, quaternions, strict=True)]


def touched(
    boxes: dict[str, Box], poses: Iterable[Pose], reach: float, load: Load | None
) -> tuple[set[str], set[str]]:
    """The boxes that the tip, and those that the load, is meant to meet along these poses."""
    poses = list(poses)
    tips = np.array([pose.position for pose in poses])
    by_tool = {name for name, box in boxes.items() if box.distance(tips).min() <= reach}
    if load is None:
        return by_tool, set()
    centres = np.array([carried(load, pose).matrix[:3, 3] for pose in poses])
    radius = np.linalg.norm(load.item.size) / 2 + 0.002
    return by_tool, {name for name, box in boxes.items() if box.distance(centres).min() <= radius}


def timed(
    path: np.ndarray, least_seconds: float, joint_speed: float, period: float = 0.02
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Times, positions and velocities through evenly spaced joint waypoints, from rest to rest.

    `least_seconds` is how long the path would take at the greatest speed allowed to the tip.
    """
    spline = CubicSpline(np.linspace(0, 1, len(path)), path)
    steepest = np.abs(spline(np.linspace(0, 1, 8 * len(path)), 1)).max()
    seconds = max(1.5 * max(least_seconds, steepest / joint_speed), 0.5)  # 1.5: peak over mean.
    share = np.linspace(0, 1, int(seconds / period) + 2)
    progress, rate = share**2 * (3 - 2 * share), 6 * share * (1 - share) / seconds
    return share * seconds, spline(progress), spline(progress, 1) * rate[:, None]
