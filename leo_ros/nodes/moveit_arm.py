"""The arm node for a real robot, on moveit_py."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from leo_ros.errors import InputError, LeoError
from leo_ros.nodes.arm_server import ArmServer
from leo_ros.nodes.base import BaseNode, run
from leo_ros.nodes.gripper import Fingers, Switch
from leo_ros.nodes.settings import MoveItSettings, numbers
from leo_ros.nodes.wrist import Wrist
from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene
from leo_ros.sensors.body import capsules
from leo_ros.skills import geometry, yielding
from leo_ros.skills.arm import Code, Failure, Halt, Leg, Load, Workspace
from leo_ros.skills.tools import Gripper, Spatula

if TYPE_CHECKING:
    from leo_ros.nodes.moveit_cell import Cell

_RISE = 0.08


class MoveItArm:
    """A `skills.arm.Arm`. Without a force sensor, a guarded slide runs to its end."""

    def __init__(self, node: BaseNode, settings: MoveItSettings, cell: Cell) -> None:
        box = numbers(settings, "workspace").tolist()
        self.tool, self.frame_id = settings.make_tool(), settings.base_frame
        self.workspace = Workspace(tuple(box[:3]), tuple(box[3:]))
        self.load: Load | None = None
        self._settings, self._cell = settings, cell
        self._parked = numbers(settings, "park", len(cell.joint_names))
        self._reach = 0.01 + (self.tool.width / 2 if isinstance(self.tool, Spatula) else 0)
        self._table = {geometry.SUPPORT: geometry.table_box(numbers(settings, "support"))}
        self._postures: dict[bytes, np.ndarray] = {}
        """Those that `prepare` chose: from another, the next straight line might be impossible."""
        self._released = False
        self._hand: Fingers | Switch | None = None
        if isinstance(self.tool, Gripper) and settings.gripper_type != "SetBool":
            try:
                self._hand = Fingers(node, settings, self.tool.opening, cell.joint)
            except (ImportError, AttributeError) as error:
                raise InputError(f"control_msgs has no {settings.gripper_type}: {error}") from error
        elif not isinstance(self.tool, Spatula):
            self._hand = Switch(node, settings)
        sensed = settings.force_topic not in ("", "none")
        self._wrist = Wrist(node, settings, cell.rotation) if sensed else None
        cell.furnish(self._table, None)

    def pose(self) -> Pose:
        return self._cell.tip(self._cell.joints())

    def body(self) -> np.ndarray:
        points = self._cell.skeleton(self._cell.joints())
        radii = [self._settings.link_radius] * (len(points) - 2) + [self._settings.tool_radius]
        return capsules(points, radii)

    def prepare(self, scene: Scene, legs: Sequence[Leg], load: Load | None) -> None:
        if self._hand and self._settings.execute:
            self._hand.check()
        jointed = load is not None and load.jointed
        if jointed and self._settings.execute:
            self._require_force()
        boxes = {_name(item.id): geometry.Box.of(item) for item in scene.objects}
        self._cell.furnish(self._table | boxes, self._cell.attached)
        self._postures.clear()
        joints, standing = self._cell.joints(), self._cell.boxes
        try:
            for leg in legs:
                if load and jointed and leg.loaded and self._cell.boxes is standing:
                    # The tool passes where the part stood.
                    self._cell.furnish(self._without(load), self._cell.attached)
                joints = self._route(joints, leg, load if leg.loaded else None)[1]
        finally:
            self._cell.furnish(standing, self._cell.attached)

    def move(self, pose: Pose, halt: Halt) -> None:
        if self._wrist is None:
            return self._travel(Leg(pose, straight=False), halt)
        self._wrist.settle()
        touching, met = yielding.until_contact(self._wrist.turning_force, bool), False

        def stopped() -> bool:
            nonlocal met
            met = met or touching()
            return met or halt()

        self._travel(Leg(pose, straight=False), stopped)
        if met:
            raise Failure(Code.ARM_FAULT, "The hand met something on its way.")
        if not halt():
            self._wrist.tare()

    def slide(self, pose: Pose, halt: Halt, guarded: bool = False) -> None:
        if guarded and self._wrist:
            self._wrist.settle()
            halt = yielding.until_contact(self._wrist.force, halt)
        self._travel(Leg(pose, straight=True), halt)

    def follow(self, path: Sequence[Pose], halt: Halt) -> None:
        self._require_force()
        force = self._wrist.force if self._wrist else lambda: np.zeros(3)
        yielding.follow(self, force, path, halt, self._settings.force_limit)

    def park(self, halt: Halt) -> None:
        pose = self._cell.tip(self._parked)
        self._postures[_key(pose)] = self._parked
        self.move(pose, halt)

    def grasp(self, load: Load) -> None:
        self.load, self._released = load, False
        if self._hand:
            self._hand.close()

    def release(self, width: float) -> None:
        if self._hand:
            self._hand.open(width)
        self._released = True

    def holding(self) -> bool:
        return self._hand is not None and self._hand.holding()

    def attach(self) -> None:
        if self.load is not None:
            self._cell.furnish(self._without(self.load), self.load)

    def detach(self) -> None:
        """A load that was put down stays an obstacle. Of one that fell, the place is unknown."""
        boxes, load, self.load = dict(self._cell.boxes), self._cell.attached, None
        if load is not None and self._released:
            boxes["leo_placed"] = geometry.carried(load, self.pose())
        self._cell.furnish(boxes, None)

    def _without(self, load: Load) -> dict[str, geometry.Box]:
        item, boxes = load.item, dict(self._cell.boxes)
        # After a reset of the map, that id may be another object's.
        if _name(item.id) in boxes and boxes[_name(item.id)].distance(item.center) == 0:
            del boxes[_name(item.id)]
        return boxes

    def _require_force(self) -> None:
        if not self._settings.force_topic:
            raise Failure(
                Code.NO_GRIP,
                "A stiff arm that feels no force would tear at the joint. Set force_topic; see "
                "docs/moveit.md.",
            )
        if self._wrist:
            self._wrist.settle()

    def _travel(self, leg: Leg, halt: Halt) -> None:
        faults: list[Failure] = []

        def halted() -> bool:
            """A sensor that fails must halt the motion, not leave it running unwatched."""
            try:
                return bool(faults) or halt()
            except Failure as fault:
                faults.append(fault)
                return True

        for trajectory in self._route(self._cell.joints(), leg, self._cell.attached)[0]:
            self._cell.execute(trajectory, halted)
        if faults:
            raise faults[0]
        if self._wrist and self.load and self.load.jointed:
            self._wrist.settle()

    def _route(
        self, joints: np.ndarray, leg: Leg, load: Load | None
    ) -> tuple[list[Any], np.ndarray]:
        """The trajectories of a leg, and the joints at its end."""
        cell = self._cell
        first: list[Any] = []
        if leg.straight:
            trajectory, end = cell.straight_path(joints, leg.pose, load, self._reach)
            return [trajectory], end
        if not cell.is_free(joints, load):  # An interrupted motion left it among the objects.
            here = cell.tip(joints)
            z = min(max(leg.pose.position[2], here.position[2] + _RISE), self.workspace.high[2])
            above = Pose(np.array([*here.position[:2], max(z, here.position[2])]), here.orientation)
            first, joints = self._route(joints, Leg(above, straight=True), load)
        if (key := _key(leg.pose)) not in self._postures:
            self._postures[key] = cell.inverse(leg.pose, joints, load)
        return [*first, cell.free_path(joints, self._postures[key], load)], self._postures[key]


def _name(id: int) -> str:
    return f"leo_object_{id}"


def _key(pose: Pose) -> bytes:
    return pose.position.tobytes() + pose.orientation.tobytes()


class MoveItArmNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("leo_moveit_arm")
        try:
            from leo_ros.nodes.moveit_cell import Cell
        except ImportError as error:
            raise LeoError(
                f"this node needs moveit_py ({error}). Install ros-$ROS_DISTRO-moveit-py, or use "
                "arm:=sim; see docs/moveit.md"
            ) from error
        settings = self.read_settings(MoveItSettings)
        arm = MoveItArm(self, settings, Cell(self, settings))
        self._server = ArmServer(self, arm, settings, ThreadPoolExecutor(1))
        self.report(arm=self._server.health)

    def wind_down(self) -> bool:
        return self._server.wind_down()


def main() -> None:
    run(MoveItArmNode)
