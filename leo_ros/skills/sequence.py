"""The motions of a pick, a place and a push, for any arm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills.arm import Arm, Code, Failure
from leo_ros.skills.manipulation import Action
from leo_ros.skills.poses import Pose
from leo_ros.skills.tools import Suction

_CLEAR = 0.05
"""The gap over the tallest obstacle, for the tool and for its load."""
_PRESS = 0.004
"""How far a suction cup is sent past the surface."""
_RUN_UP = 0.012


@dataclass(frozen=True)
class Load:
    """What the tool holds, and how it would be put back."""

    item: SceneObject
    scene: Scene
    taken_at: Pose
    width: float
    height: float
    """Of the tool, when the load clears everything."""


class Sequence:
    """`check` raises Failure once motion must end; `report` is told of each stage."""

    def __init__(self, arm: Arm, check: Callable[[], None], report: Callable[[str], None]) -> None:
        self.arm, self._check, self._report = arm, check, report
        self.load: Load | None = None

    def prepare(self, action: Action, scene: Scene) -> list[Pose]:
        """The poses above the start, at it, above the end and at it. None is refused later."""
        item = _item(action, scene)
        start, end = action.pick, action.place or action.pick
        hanging = start.position[2] - item.center[2] + item.size[2] / 2
        if action.primitive == "push":
            heading = end.position - start.position
            heading /= max(np.linalg.norm(heading), 1e-9)
            start = Pose(start.position - (action.width + _RUN_UP) * heading, start.orientation)
            end = Pose(end.position - action.width * heading, end.orientation)
        elif isinstance(self.arm.tool, Suction):
            room = start.position[2] - self.arm.workspace.low[2]
            start = start.backed_off(-np.clip(0.9 * room, 0, _PRESS))
        low, high = np.array(self.arm.workspace.low), np.array(self.arm.workspace.high)
        tops = [
            other.center[2] + other.size[2] / 2
            for other in scene.objects
            if np.all(np.abs(other.center - (low + high) / 2)[:2] < (high - low)[:2] / 2 + 0.1)
        ]
        height = max([*tops, end.position[2] - hanging]) + hanging + _CLEAR
        poses = [_above(start, height), start, _above(end, height), end]
        self.arm.workspace.check(poses)
        self.arm.prepare(scene, poses)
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
        # Noted first: a fault while the tool closes may leave the object in it.
        self.load = Load(_item(action, scene), scene, start, action.width, over_start.position[2])
        self.arm.grasp()
        if not self.arm.holding():
            self._let_go(over_start)
            raise Failure(Code.MISSED, "The tool closed on nothing.")
        self.arm.attach(self.load.item)
        self._report("attach")
        self._stage("lift")
        self._slide(over_start)
        self._require_load()
        if action.primitive == "pick_place":
            self._place(over_end, end)

    def prepare_return(self, scene: Scene) -> list[Pose]:
        """The poses above the tool, above where the load was taken, and there."""
        assert self.load is not None
        item, here = self.load.item, self.arm.pose()
        before = {other.id: other.center for other in self.load.scene.objects}
        for other in scene.objects:
            moved = np.linalg.norm(other.center - before.get(other.id, np.inf)) > 0.02
            near = np.hypot(*(other.center - item.center)[:2]) < (other.size[0] + item.size[0]) / 2
            # The map may show the load itself under a new id.
            at_tool = np.linalg.norm(other.center - here.position) < np.linalg.norm(item.size)
            carried = other.id == item.id or (at_tool and other.id not in before)
            if moved and near and not carried:
                raise Failure(Code.OCCUPIED, "Something else lies where the load was taken.")
        poses = [_above(pose, self.load.height) for pose in (here, self.load.taken_at)]
        self.arm.prepare(scene, [*poses, self.load.taken_at])
        return [*poses, self.load.taken_at]

    def put_back(self, poses: list[Pose]) -> None:
        self._stage("lift")
        self._slide(poses[0])
        self._place(*poses[1:])

    def park(self) -> None:
        self._stage("park")
        self.arm.park(self._halt)
        self._check()

    def _place(self, over: Pose, pose: Pose) -> None:
        self._stage("move")
        self._move(over)
        self._require_load()
        self._stage("place")
        self._slide(pose, guarded=True)
        self._stage("detach")
        self._let_go(over)

    def _let_go(self, over: Pose) -> None:
        assert self.load is not None
        self.arm.release(self.load.width)
        self.forget()
        self._stage("retreat")
        self._slide(over)

    def _require_load(self) -> None:
        if not self.arm.holding():
            self.forget()
            raise Failure(Code.DROPPED, "The object fell from the tool.")

    def forget(self) -> None:
        self.load = None
        self.arm.detach()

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


def _item(action: Action, scene: Scene) -> SceneObject:
    return next(item for item in scene.objects if item.id == action.object_id)


def _above(pose: Pose, height: float) -> Pose:
    return Pose(np.array([*pose.position[:2], max(height, pose.position[2])]), pose.orientation)
