"""The motions of a pick, a place and a push, for any arm."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from leo_ros.perception.oriented import Pose
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills.arm import Arm, Code, Failure, Leg, Load
from leo_ros.skills.manipulation import Action
from leo_ros.skills.tools import Suction

_CLEAR = 0.05
"""The gap over the tallest obstacle, for the tool and for its load."""
_RUN_UP = 0.012
_SUNKEN = 0.01
"""How far under the workspace a camera's error may put what lies flat on the table."""
_MARK = 0.004
"""The height of what is only drawn on the table, or is a patch of light."""


class Motions:
    """`check` raises Failure once motion must end; `report` is told of each stage."""

    def __init__(self, arm: Arm, check: Callable[[], None], report: Callable[[str], None]) -> None:
        self.arm, self._check, self._report = arm, check, report

    def park(self) -> None:
        self._stage("park")
        self.arm.park(self._halt)
        self._check()

    def _let_go(self, over: Pose, guarded: bool = False) -> None:
        assert self.arm.load is not None
        self.arm.release(self.arm.load.width)
        self.arm.detach()
        self._stage("retreat")
        self._slide(over, guarded)

    def _stage(self, name: str) -> None:
        self._report(name)
        self._check()

    def _move(self, pose: Pose) -> None:
        self.arm.move(pose, self._halt)
        self._check()

    def _slide(self, pose: Pose, guarded: bool = False) -> None:
        self.arm.slide(pose, self._halt, guarded)
        self._check()

    def _halt(self) -> bool:
        try:
            self._check()
        except Failure:
            return True
        return False


class Sequence(Motions):
    def prepare(self, action: Action, scene: Scene) -> list[Pose]:
        """The poses above the start, at it, above the end and at it. None is refused later."""
        item = _item(action, scene)
        floor = self.arm.workspace.low[2]
        start, end = (
            _above(pose, floor) if 0 < floor - pose.position[2] < _SUNKEN else pose
            for pose in (action.pick, action.place or action.pick)
        )
        hanging = start.position[2] - item.center[2] + item.size[2] / 2
        if action.primitive == "push":
            heading = end.position - start.position
            heading /= max(np.linalg.norm(heading), 1e-9)
            start = Pose(start.position - (action.width + _RUN_UP) * heading, start.orientation)
            end = Pose(end.position - action.width * heading, end.orientation)
        elif isinstance(self.arm.tool, Suction):
            room = start.position[2] - self.arm.workspace.low[2]
            start = start.backed_off(-np.clip(0.9 * room, 0, self.arm.tool.travel))
        low, high = np.array(self.arm.workspace.low), np.array(self.arm.workspace.high)
        tops = [
            other.center[2] + other.size[2] / 2
            for other in scene.objects
            if np.all(np.abs(other.center - (low + high) / 2)[:2] < (high - low)[:2] / 2 + 0.1)
        ]
        height = max([*tops, end.position[2] - hanging]) + hanging + _CLEAR
        poses = [_above(start, height), start, _above(end, height), end]
        self.arm.workspace.check(poses)
        legs = [Leg(poses[0], False), Leg(start, True)]
        if action.primitive == "push":
            self.arm.prepare(scene, [*legs, Leg(end, True), Leg(poses[2], True)], None)
            return poses
        legs.append(Leg(poses[0], True, loaded=True))
        if action.primitive == "pick_place":
            legs += _placing(poses[2], end)
        self.arm.prepare(scene, legs, _load(action, scene, poses))
        return poses

    def run(self, action: Action, scene: Scene, poses: list[Pose]) -> None:
        """Raises Failure. After MISSED or DROPPED the tool is empty and clear of the table."""
        over_start, start, over_end, end = poses
        self._stage("approach")
        if action.primitive != "push":
            self.arm.release(action.width)
        self._move(over_start)
        self._slide(start, guarded=True)
        if action.primitive == "push":
            self._stage("push")
            self._slide(end)
            self._stage("retreat")
            self._slide(over_end)
            return
        self._stage("grasp")
        self.arm.grasp(_load(action, scene, poses))
        if not self.arm.holding():
            self._let_go(over_start)
            raise Failure(Code.MISSED, "The tool closed on nothing.")
        self.arm.attach()
        self._report("attach")
        self._stage("lift")
        self._slide(over_start)
        self._require_load()
        if action.primitive == "pick_place":
            self._place(over_end, end)

    def prepare_return(self, scene: Scene) -> list[Pose]:
        """The poses above the tool, above where the load was taken, and there."""
        load, here = self.arm.load, self.arm.pose()
        assert load is not None
        item = load.item
        for other in scene.objects:
            new = (np.linalg.norm(load.others - other.center, axis=1) > 0.02).all()
            near = np.hypot(*(other.center - item.center)[:2]) < (other.size[0] + item.size[0]) / 2
            # The map may show the load itself under a new id.
            at_tool = np.linalg.norm(other.center - here.position) < np.linalg.norm(item.size)
            if new and near and other.size[2] > _MARK and not (other.id == item.id or at_tool):
                raise Failure(Code.OCCUPIED, "Something else lies where the load was taken.")
        up, over = (_above(pose, load.height) for pose in (here, load.taken_at))
        self.arm.prepare(scene, [Leg(up, True, loaded=True), *_placing(over, load.taken_at)], load)
        return [up, over, load.taken_at]

    def put_back(self, poses: list[Pose]) -> None:
        self.arm.attach()  # A fault may have come between the grasp and this.
        self._stage("lift")
        self._slide(poses[0])
        self._place(*poses[1:])

    def _place(self, over: Pose, pose: Pose) -> None:
        self._stage("move")
        self._move(over)
        self._require_load()
        self._stage("place")
        self._slide(pose, guarded=True)
        self._stage("detach")
        self._let_go(over)

    def _require_load(self) -> None:
        if not self.arm.holding():
            self.arm.detach()
            raise Failure(Code.DROPPED, "The object fell from the tool.")


def _item(action: Action, scene: Scene) -> SceneObject:
    return next(item for item in scene.objects if item.id == action.object_id)


def _load(action: Action, scene: Scene, poses: list[Pose]) -> Load:
    others = np.reshape([o.center for o in scene.objects if o.id != action.object_id], (-1, 3))
    return Load(_item(action, scene), others, poses[1], action.width, poses[0].position[2])


def _placing(over: Pose, pose: Pose) -> list[Leg]:
    return [Leg(over, False, loaded=True), Leg(pose, True, loaded=True), Leg(over, True)]


def _above(pose: Pose, height: float) -> Pose:
    return Pose(np.array([*pose.position[:2], max(height, pose.position[2])]), pose.orientation)
