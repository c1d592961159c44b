"""The tree of coordinate frames over time, fed from /tf and /tf_static."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sensors.messages import frame_name, seconds

HISTORY = 10.0
"""Seconds for which a moving transform is kept."""
MAX_SAMPLES = 20_000
SAME_TIME = 1e-6
WORLD_NAMES = ("odom", "world", "map", "base_footprint", "base_link")
"""Frames with z up, best first. odom comes before map because it never jumps (REP 105)."""


class MissingTransform(InputError):
    """A transform is not known, at least not yet."""


class ExpiredTransform(MissingTransform):
    """The stamp lies before all that is known, so waiting will not help."""


def is_odometry(frame_id: str) -> bool:
    """Such a frame starts afresh at each boot, and never jumps in between."""
    return frame_id.rpartition("/")[2].startswith("odom")


def pose_matrix(position: ArrayLike, quaternion: ArrayLike) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(quaternion).as_matrix()
    matrix[:3, 3] = position
    return matrix


def components(transform: Any) -> np.ndarray:
    """x y z and the quaternion x y z w of a geometry_msgs/Transform."""
    t, q = transform.translation, transform.rotation
    return np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])


def is_pose(values: np.ndarray) -> bool:
    return bool(abs(values[3:] @ values[3:] - 1) < 0.02 and np.isfinite(values).all())


@dataclass
class _Link:
    parent: str
    static: bool
    stamps: list[float] = field(default_factory=list)
    poses: list[np.ndarray] = field(default_factory=list)


class TransformBuffer:
    """Interpolates between transforms and, like tf2, never extrapolates. Not thread-safe."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}

    def add(self, message: Any, static: bool = False) -> None:
        """Takes a TFMessage."""
        for item in message.transforms:
            child, pose = item.child_frame_id.lstrip("/"), components(item.transform)
            self.set(frame_name(item), child, pose, None if static else seconds(item))

    def set(self, parent: str, child: str, pose: np.ndarray, stamp: float | None = None) -> None:
        """The child's x y z qx qy qz qw, for all time if there is no stamp. Drops invalid ones."""
        if not (parent and child and parent != child and is_pose(pose)):
            return
        if stamp is None:
            self._links[child] = _Link(parent, True, poses=[pose])
            return
        link = self._links.get(child)
        # A stamp from before the history means that the clock has jumped back.
        if not link or link.static or link.parent != parent or stamp < link.stamps[-1] - HISTORY:
            link = self._links[child] = _Link(parent, False)
        at = bisect_left(link.stamps, stamp)
        end = at + (link.stamps[at : at + 1] == [stamp])
        link.stamps[at:end], link.poses[at:end] = [stamp], [pose]
        expired = bisect_left(link.stamps, link.stamps[-1] - HISTORY) - 1
        expired = max(expired, len(link.stamps) - MAX_SAMPLES, 0)
        del link.stamps[:expired], link.poses[:expired]

    def forget_moving(self) -> None:
        """For when the clock has jumped back: old and new poses must not be interpolated."""
        self._links = {child: link for child, link in self._links.items() if link.static}

    def lookup(self, target: str, source: str, stamp: float) -> np.ndarray:
        """The 4x4 matrix that takes points from `source` to `target` at that time."""
        up, down = self._ancestry(source), self._ancestry(target)
        common = next((name for name in up if name in down), None)
        if common is None:
            raise MissingTransform(
                f"missing transform from {source!r} to {target!r}: on /tf and /tf_static, "
                f"{self._describe(source)} and {self._describe(target)}"
            )
        rising = self._compose(up[: up.index(common)], stamp)
        return np.linalg.inv(self._compose(down[: down.index(common)], stamp)) @ rising

    def world_of(self, sensor: str) -> str | None:
        """The best of the conventional z-up frames that is connected to `sensor`."""
        ancestry = self._ancestry(sensor)
        others = [name for name in self._links if self._ancestry(name)[-1] == ancestry[-1]]
        for wanted in WORLD_NAMES:
            # Where robots share a tree, the sensor's own robot is among its ancestors.
            for name in ancestry + others:
                if name.rpartition("/")[2] == wanted:
                    return name
        return None

    def _ancestry(self, name: str) -> list[str]:
        names = [name]
        while (link := self._links.get(names[-1])) and link.parent not in names:
            names.append(link.parent)
        return names

    def _describe(self, name: str) -> str:
        if name in self._links:
            return f"{name!r} hangs under {self._ancestry(name)[-1]!r}"
        known = any(link.parent == name for link in self._links.values())
        return f"{name!r} has no parent" if known else f"{name!r} is unknown"

    def _compose(self, children: list[str], stamp: float) -> np.ndarray:
        matrix = np.eye(4)
        for child in children:
            matrix = self._at(child, stamp) @ matrix
        return matrix

    def _at(self, child: str, stamp: float) -> np.ndarray:
        link = self._links[child]
        if link.static:
            return pose_matrix(link.poses[0][:3], link.poses[0][3:])
        at = bisect_left(link.stamps, stamp - SAME_TIME)
        what = f"missing transform from {child!r} to {link.parent!r} at the sensor's stamp"
        if at == len(link.stamps):
            raise MissingTransform(f"{what}: its newest is {stamp - link.stamps[-1]:.3f} s older")
        after = pose_matrix(link.poses[at][:3], link.poses[at][3:])
        if link.stamps[at] <= stamp + SAME_TIME:
            return after
        if at == 0:
            raise ExpiredTransform(f"{what}: its oldest is {link.stamps[0] - stamp:.3f} s newer")
        share = (stamp - link.stamps[at - 1]) / (link.stamps[at] - link.stamps[at - 1])
        start, end = Rotation.from_quat([pose[3:] for pose in link.poses[at - 1 : at + 1]])
        turn = Rotation.from_rotvec(share * (start.inv() * end).as_rotvec())
        position = (1 - share) * link.poses[at - 1][:3] + share * after[:3, 3]
        return pose_matrix(position, (start * turn).as_quat())
