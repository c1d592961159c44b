"""Moves a held handle along a path that is only nearly right, by giving way to sideways force.

A stiff arm one millimetre off a drawer's rail pushes against it with tens of newtons. So the arm
goes in short steps, each of which ends if the force rises, and unloads the joint between them.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from leo_ros.errors import InputError
from leo_ros.perception.oriented import Pose
from leo_ros.skills.arm import Arm, Code, Failure, Halt

LIMIT = 40.0
"""Newtons along the path at which a part counts as having met a stop."""
_TOUCH = 20.0
_EASY = 0.25
"""The share of the limit that may act sideways."""
_SHORTEST, _LONGEST = 0.002, 0.015
_GIVE = 2e-6, 2e-5, 2e-4
"""Metres given for each newton: the least, at first and the most."""
_MOST_GIVEN = 0.003
_TRIES = 25
"""Moves to unload the joint at one place, and steps in a row that get nowhere."""
_ASTRAY = 0.025, 0.25
"""How far the tool may be led off the path: metres, and a share of the way travelled."""


def follow(
    arm: Arm,
    force: Callable[[], np.ndarray],
    path: Sequence[Pose],
    halt: Halt,
    limit: float = LIMIT,
) -> None:
    """`Arm.follow` for an arm that can slide. `force` is that on the tool, in the arm's frame."""
    way, hand = _Way(path), _Hand(arm, force, halt, limit)
    done, step, stalls, resisted = 0.0, _SHORTEST, 0, False
    drift = np.zeros(3)
    """In the tool's frame: how the true path leaves the given one, for each metre."""
    hand.unload(way.at(done)[2])
    while way.length - done > _SHORTEST / 2 and not halt() and arm.holding():
        (tip, turn, ahead), start = way.at(done), arm.pose().position
        offset, length = turn.inv().apply(start - tip), min(step, way.length - done)
        if np.linalg.norm(offset) > _ASTRAY[0] + _ASTRAY[1] * done or stalls > _TRIES:
            raise Failure(Code.JAMMED, "The part does not move the way that I expected.")
        goal, turn, heading = way.at(done + length)
        goal += turn.apply(offset + drift * length)
        resisted, again = hand.push(Pose(goal, turn.as_quat()), ahead), resisted
        if resisted and again:  # Once may have been the part's inertia.
            return
        strain = hand.unload(heading)
        here = arm.pose().position
        moved = length * float(np.clip((here - start) @ ahead / ((goal - start) @ ahead), 0, 1))
        done, stalls = done + moved, (stalls + 1) * (moved < length / 4)
        tip, turn, _ = way.at(done)
        surprise = turn.inv().apply(here - tip) - offset - drift * moved
        drift += 0.7 * surprise / max(moved, 2 * _SHORTEST)
        step *= 0 if resisted else 0.6 if strain > limit / 2 else 1.5
        step = float(np.clip(step, _SHORTEST, _LONGEST))


def until_contact(force: Callable[[], np.ndarray], halt: Halt) -> Halt:
    """`halt`, or that the force on the tool has risen from what it is now."""
    most = float(np.linalg.norm(force())) + _TOUCH
    steady = _steadied(force)
    return lambda: halt() or bool(np.linalg.norm(steady()) > most)


def _steadied(force: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
    """The median of the last three readings: a stray one ends nothing."""
    readings = deque([force()] * 3, 3)

    def read() -> np.ndarray:
        readings.append(force())
        return np.sort(readings, axis=0)[1]

    return read


class _Way:
    def __init__(self, path: Sequence[Pose]) -> None:
        self._tips = np.array([pose.position for pose in path])
        if len(path) < 2 or not (steps := np.linalg.norm(np.diff(self._tips.T), axis=0)).all():
            raise InputError("a path needs two poses or more, each away from the last")
        self._marks = np.r_[0, steps.cumsum()]
        self._headings = np.gradient(self._tips, self._marks, axis=0)
        self._turns = Slerp(self._marks, Rotation.from_quat([pose.orientation for pose in path]))
        self.length = float(self._marks[-1])

    def at(self, distance: float) -> tuple[np.ndarray, Rotation, np.ndarray]:
        """The tip, its orientation and its heading."""
        tip, heading = (
            np.array([np.interp(distance, self._marks, column) for column in values.T])
            for values in (self._tips, self._headings)
        )
        return tip, self._turns(min(distance, self.length)), heading / np.linalg.norm(heading)


class _Hand:
    def __init__(self, arm: Arm, force: Callable[[], np.ndarray], halt: Halt, limit: float) -> None:
        self._arm, self._force, self._halt, self._limit = arm, force, halt, limit
        self._give = _GIVE[1]

    def push(self, pose: Pose, ahead: np.ndarray) -> bool:
        """Slides there, unless the force rises. Returns whether the part resisted."""
        most = max(self._limit, float(np.linalg.norm(self._sideways(ahead))) + _EASY * self._limit)
        resisted, steady = False, _steadied(self._force)

        def strained() -> bool:
            nonlocal resisted
            force = steady()
            resisted |= bool(-force @ ahead > self._limit)
            return resisted or bool(np.linalg.norm(np.cross(force, ahead)) > most) or self._halt()

        self._arm.slide(pose, strained)
        return resisted

    def unload(self, ahead: np.ndarray) -> float:
        """Gives way until little force acts sideways. Returns how much there was."""
        start, force = self._arm.pose(), self._sideways(ahead)
        strain = float(np.linalg.norm(force))
        for _ in range(_TRIES):
            size = float(np.linalg.norm(force))
            if size < _EASY * self._limit or self._halt():
                return strain
            here = self._arm.pose()
            given = force * min(self._give, _MOST_GIVEN / size)
            self.push(Pose(here.position + given, here.orientation), ahead)
            before, force = force, self._sideways(ahead)
            # The stiffness of arm and furniture is unknown, so it is learnt from each move.
            left = float(force @ before) / size**2
            self._give = float(np.clip(self._give / max(1 - left, 0.5), _GIVE[0], _GIVE[2]))
            astray = np.linalg.norm(self._arm.pose().position - start.position) > _ASTRAY[0]
            if astray or np.linalg.norm(force) > max(strain, self._limit) + self._limit:
                break
        raise Failure(Code.JAMMED, "The force on the tool does not ease when I give way.")

    def _sideways(self, ahead: np.ndarray) -> np.ndarray:
        force = self._force()
        return force - ahead * (force @ ahead)
