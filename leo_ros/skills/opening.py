"""An instruction to open or close, in progress: the part it means, and how far that has moved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from leo_ros.errors import NotFound
from leo_ros.perception.oriented import transform
from leo_ros.perception.parts import PANELS, SURE, Part
from leo_ros.perception.scene import Scene
from leo_ros.skills import strokes
from leo_ros.skills.arm import Doubt
from leo_ros.skills.grips import NoGrip
from leo_ros.skills.manipulation import Action
from leo_ros.skills.referring import is_open
from leo_ros.skills.tools import Gripper, Tool

Look = Callable[[float | None], Sequence[Part]]
"""Gives the parts in the frames from a stamp on, as `Agent.parts` does."""
_SHUT, _SHUT_AFTER = 0.018, 0.03
"""Metres of gap that count as shut: at first, and once the arm has felt it close."""
_SEEN_SHORT = 0.8
"""A part may seem to stand at this share of where the arm took it."""
_SAME_PIECE, _PROUD = 1.0, 0.05
"""Metres from a shut part: within which others count, and before it from which they are open."""
_TRACK = 0.01
"""The least step between the faces of two sliding doors."""
_ROUNDING = 0.001
"""Seconds that a stamp may have lost on its way."""


class Opening:
    """The counterpart of `Task`. `parts` are all those in view."""

    def __init__(
        self,
        verb: str,
        part: Part,
        parts: Sequence[Part],
        look: Look,
        tool: Tool | None = None,
    ) -> None:
        self._verb, self._part, self._look, self._tool = verb, part, look, tool or Gripper()
        self._tries, self._completed = 0, False
        self.first = self._stroke(parts)
        """The first motion; None if there is nothing to do."""
        if self.first is None and verb == "close":
            _require_all_shut(part, parts)

    def record(self, action: Action, completed: bool) -> int:
        """Notes how a motion went. Returns how often the part has now been tried."""
        self._tries, self._completed = self._tries + 1, completed
        return self._tries

    def next_action(self, scene: Scene) -> Action | None:
        """Looks for the part along its joint. None if it stands where it should."""
        parts = self._look(scene.stamp and scene.stamp - _ROUNDING)
        sightings = _sightings(self._part, parts)
        if self._completed and (not sightings or any(self._met(x) for _, x in sightings)):
            return None  # One that is not where it was may be edge-on, or out of view.
        if not sightings:
            raise NotFound(f"I no longer see the {self._part.label}.")
        seen, opened = sightings[0]
        self._part = replace(seen, joint=replace(seen.joint, opened=opened))
        parts = [replace(p, parent=self._part) if p.parent is seen else p for p in parts]
        return self._stroke([p for p in parts if p is not seen])

    def _stroke(self, parts: Sequence[Part]) -> Action | None:
        if self._part.score >= SURE and self._met(self._part.joint.opened):
            return None
        if not isinstance(self._tool, Gripper):
            raise NoGrip(f"Only a gripper can {self._verb} a {self._part.label}.")
        return strokes.plan(self._verb, self._part, parts, self._tool, self._tries)

    def _met(self, opened: float) -> bool:
        part = self._part
        if self._verb == "open":
            share = strokes.ENOUGH * (_SEEN_SHORT if self._completed else 1)
            return opened >= share * strokes.wide_open(part)
        fastest = np.linalg.norm(np.atleast_2d(strokes.pace(part, part.corners)), axis=1).max()
        return bool(opened * fastest < (_SHUT_AFTER if self._completed else _SHUT))


def _require_all_shut(part: Part, parts: Sequence[Part]) -> None:
    """Who asks for it to be closed sees something open. So a part that is may be the one meant."""
    for other in parts:
        if other.score < SURE or np.linalg.norm(_face(other) - _face(part)) > _SAME_PIECE:
            continue
        _, above, ahead = (_face(other) - _face(part)) @ part.box.axes
        if other.label in PANELS:
            stands_open = is_open(other) or ahead > _PROUD
        else:  # A handle may be all that is found of an open front.
            stands_open = other.parent is None and ahead - other.size[2] > _PROUD
        if stands_open:
            raise Doubt(f"That {part.label} looks shut, but something near it stands open.")
        beside = other.label == part.label == "door" and abs(above) < part.size[1] / 4
        if beside and _TRACK < abs(ahead) <= _PROUD:
            raise Doubt("That door may slide past the next, so I cannot tell whether it is shut.")


def _sightings(old: Part, parts: Sequence[Part]) -> list[tuple[Part, float]]:
    """The parts whose face lies on the old one's way, nearest first, and how open each is."""
    was, wide = old.joint.opened, strokes.wide_open(old)
    amounts = np.linspace(-1.3 * was - 0.1 * wide, max(1.15 * wide - was, 0.1 * wide), 200)
    way = np.array([transform(old.joint.by(amount), _face(old)) for amount in amounts])
    found = []
    for part in parts:
        away = np.linalg.norm(way - _face(part), axis=1)
        near = away.min() < 0.3 * old.size[:2].min()
        if near and part.label == old.label and part.score >= SURE:
            opened = max(was + amounts[away.argmin()], 0.0)
            # Near shut, what is left by this count is mostly the error of the first look.
            opened = min(opened, part.joint.opened) if opened < was / 4 else opened
            found.append((away.min(), part, opened))
    return [each[1:] for each in sorted(found, key=lambda each: each[0])]


def _face(part: Part) -> np.ndarray:
    return part.box.center + part.box.axes[:, 2] * part.size[2] / 2
