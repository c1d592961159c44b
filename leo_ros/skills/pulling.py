"""The motions of opening and closing, for any arm."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.scene import Scene
from leo_ros.skills.arm import Arm, Code, Failure, Leg, Load
from leo_ros.skills.sequence import Motions
from leo_ros.skills.strokes import Stroke
from leo_ros.skills.surroundings import Surroundings
from leo_ros.skills.tools import Gripper

_STANDOFF = 0.09
"""How far before the handle the straight approach starts, and the retreat ends."""
_OFF_HANDLE = 0.05
_LENGTHS = 3
"""How many lengths of a stroke are tried, from the whole to the least that will do."""
_STUCK = 0.6
"""A part that resists before this share of the least stroke has not met its end stop."""


class Pulling(Motions):
    def prepare(self, stroke: Stroke, scene: Scene) -> tuple[Stroke, Load]:
        """As much of the stroke as the arm can do, with the first hold that allows it."""
        assert isinstance(self.arm.tool, Gripper)
        around = Surroundings(stroke, scene)
        if (free := around.free()) < stroke.least:
            raise Failure(Code.OCCUPIED, f"Something stands in the {stroke.part.label}'s way.")
        for count in np.unique(np.linspace(stroke.least, free, _LENGTHS).astype(int))[::-1]:
            refusals = []
            for each in stroke.cut(count).variants(self.arm.tool):
                load = Load(around.item, np.zeros((0, 3)), each.pick, each.width, 0.0, jointed=True)
                try:
                    _check(self.arm, each, around.scene, load)
                except Failure as failure:
                    if failure.code not in (Code.OUTSIDE_WORKSPACE, Code.UNREACHABLE):
                        raise
                    refusals.append(failure)
                else:
                    return each, load
        raise refusals[0]

    def run(self, stroke: Stroke, load: Load) -> None:
        """Raises Failure. After MISSED, DROPPED or JAMMED the tool is open and off the handle."""
        self._stage("approach")
        self.arm.release(stroke.width)
        self._move(stroke.pick.backed_off(_STANDOFF))
        self._slide(stroke.pick, guarded=True)
        self._stage("grasp")
        self.arm.grasp(load)
        try:
            if not self.arm.holding():
                raise Failure(Code.MISSED, "The fingers closed beside the handle.")
            self.arm.attach()
            self._stage(stroke.primitive)
            self._follow(stroke)
        except Failure as failure:
            if failure.code in (Code.MISSED, Code.DROPPED, Code.JAMMED):
                self.let_go()
            raise
        self.let_go()

    def let_go(self) -> None:
        """Of the handle, wherever it is now."""
        self._stage("detach")
        held = self.arm.pose()
        self._let_go(held.backed_off(_STANDOFF), guarded=True)
        if np.linalg.norm(self.arm.pose().position - held.position) < _OFF_HANDLE:
            raise Failure(Code.ARM_FAULT, "The hand is caught at the handle; free it.")

    def _follow(self, stroke: Stroke) -> None:
        self.arm.follow(stroke.path, self._halt)
        self._check()
        name, tips = stroke.part.label, np.array([pose.position for pose in stroke.path])
        if not self.arm.holding():
            raise Failure(Code.DROPPED, f"The {name}'s handle slipped from the fingers.")
        passed = np.linalg.norm(tips - self.arm.pose().position, axis=1).argmin()
        if passed < int(_STUCK * (stroke.least - 1)):
            raise Failure(Code.JAMMED, f"The {name} resists: it is locked, or something blocks it.")


def _check(arm: Arm, stroke: Stroke, scene: Scene, load: Load) -> None:
    # The true end lies a little off the planned one, so the retreat is checked with room to spare.
    before, after = stroke.pick.backed_off(_STANDOFF), stroke.path[-1].backed_off(1.4 * _STANDOFF)
    arm.workspace.check([before, *stroke.path, after])
    held = (Leg(pose, True, loaded=True) for pose in stroke.path[1:])
    arm.prepare(scene, [Leg(before, False), Leg(stroke.pick, True), *held, Leg(after, True)], load)
