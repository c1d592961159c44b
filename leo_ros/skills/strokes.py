"""The path on which a gripper opens or closes a door, drawer or lid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import Pose, rigid, transform
from leo_ros.perception.parts import LIKELY, SURE, Part
from leo_ros.skills import geometry, holds
from leo_ros.skills.arm import Doubt
from leo_ros.skills.grips import NoGrip
from leo_ros.skills.manipulation import Action
from leo_ros.skills.tools import Gripper

ENOUGH = 0.7
"""The share of `wide_open` at which a part counts as open."""
_SWING, _RAISED = np.radians(72), np.radians(100)
_DRAWN, _LONGEST = 0.75, 0.25
"""How far a part slides: a share of its own length, and metres at most."""
_BEYOND = {"hinge": 0.05, "slide": 0.12}
"""How far past its shut place a handle is sent. The part's resistance ends the push.

Under an overhanging top, a drawer is farther out than it looks.
"""
_SPACING = 0.02
_ASKEW = np.cos(np.radians(25))
_LEANS = np.radians([(0, 0), (0, 22), (0, -22), (22, 0), (-22, 0)])
"""About the tool's x and y."""
_GRIPPED = 0.015
_MARGIN = 0.02
"""The gap between an open finger and the handle, where there is room."""


@dataclass(frozen=True, kw_only=True)
class Stroke(Action):
    """An "open" or a "close", from `pick` on the handle along `path` to `place`."""

    part: Part = field(repr=False)
    around: tuple[Part, ...] = field(repr=False)
    """Every other part in view."""
    amounts: tuple[float, ...] = field(repr=False)
    """For each pose of `path`, how much further open the part is there."""
    least: int
    """The fewest poses of `path` that meet the goal."""

    def cut(self, count: int) -> Stroke:
        path = self.path[:count]
        return replace(self, place=path[-1], path=path, amounts=self.amounts[:count])

    def variants(self, tool: Gripper) -> Iterator[Stroke]:
        """Other holds on the same spot, as a wrist may not manage the first all the way.

        The fingers change places, and the hand leans: along the handle, then across it.
        """
        for lean, spin in product(_LEANS, (0, np.pi)):
            turn = Rotation.from_rotvec([*lean, 0]) * Rotation.from_euler("z", spin)
            # It leans about the gripped spot, and no fingertip goes deeper than before.
            proud = np.abs(np.sin(lean)) @ (self.width, tool.finger_width) / 2
            tip = turn.apply([0, 0, _GRIPPED]) - (0, 0, _GRIPPED + proud)
            change = rigid(turn.as_matrix(), tip)
            path = tuple(geometry.to_pose(geometry.to_matrix(p) @ change) for p in self.path)
            yield replace(self, pick=path[0], place=path[-1], path=path)


def wide_open(part: Part) -> float:
    """The `opened` to aim for. A lid goes past the upright, so that it stays there."""
    if part.motion == "hinge":
        return float(_RAISED if part.label == "lid" else _SWING)
    return min(_DRAWN * float(np.abs(part.axis @ part.box.axes) @ part.size), _LONGEST)


def pace(part: Part, point: np.ndarray) -> np.ndarray:
    """The velocity of a point on the part, as it opens by a metre or a radian a second."""
    return part.axis if part.pivot is None else np.cross(part.axis, point - part.pivot)


def plan(verb: str, part: Part, parts: Sequence[Part], tool: Gripper, attempt: int = 0) -> Stroke:
    """`parts` hold its handles. Raises NoGrip or Doubt rather than try."""
    _require_sound(part)
    handle, pick = _hold(part, parts, tool, attempt)
    speed, opened = float(np.linalg.norm(pace(part, pick.position))), part.joint.opened
    if verb == "open":
        amount = wide_open(part) - opened
        needed = amount - (part.label != "lid") * (1 - ENOUGH) * wide_open(part)
    else:
        amount, needed = -1.15 * opened - _BEYOND[part.motion] / speed, opened
    amounts = np.linspace(0, amount, int(abs(amount) * max(speed, 0.3) / _SPACING) + 2)
    start = geometry.to_matrix(pick)
    path = tuple(geometry.to_pose(part.joint.by(each) @ start) for each in amounts)
    around = tuple(other for other in parts if other is not part)
    return Stroke(
        verb, path[0], path[-1], part.object_id, None, _width(handle, pick, around, tool), path,
        part=part, around=around, amounts=tuple(amounts.tolist()),
        least=int((np.abs(amounts) < needed - 1e-9).sum()) + 1,
    )  # fmt: skip


def _require_sound(part: Part) -> None:
    name, squarely = part.label, abs(part.axis @ part.box.axes[:, 2])
    if part.score < SURE:
        raise Doubt(f"I am not sure that this is a {name}.")
    if part.motion == "slide" and abs(part.axis @ part.up) > 0.5 and name != "door":
        raise NoGrip(f"This {name} lifts off, so it would fall when I let go.")
    fits = squarely > _ASKEW if name == "drawer" else squarely**2 < 1 - _ASKEW**2
    if part.motion == "fixed" or not fits:
        raise Doubt(f"I cannot tell how this {name} moves.")


def _hold(part: Part, parts: Sequence[Part], tool: Gripper, attempt: int) -> tuple[Part, Pose]:
    """Each further `attempt` takes the next best handle."""
    name, fittings = part.label, [p for p in parts if p.parent is part and p.score >= LIKELY]
    handles = [p for p in fittings if p.label == "handle"]
    if [p.label for p in fittings] == ["knob"]:  # Alone it is a pull; controls come in groups.
        handles = fittings
    if not handles:
        raise NoGrip(f"I see no handle on the {name}.")
    if not (handles := [h for h in handles if h.score >= SURE]):
        raise Doubt(f"I am not sure where the {name}'s handle is.")
    if not (handles := [h for h in handles if h.category != "hinge_handle"]):
        raise NoGrip(f"The {name}'s handle must be turned, which I cannot do.")
    held = [(h, pose) for h in handles if (pose := holds.grasp(h, tool)) is not None]
    if not held:
        raise NoGrip(f"The {name}'s handle is too wide for the fingers.")
    if part.pivot is not None:
        # A handle lies across from the hinge, and first moves out of the part's face.
        middle = pace(part, part.box.center)
        least = max(0.8 * middle @ middle, 1e-3)
        held = [(h, pose) for h, pose in held if pace(part, h.box.center) @ middle > least]
        if not held or middle @ part.box.axes[:, 2] < 0:
            raise Doubt(f"The {name}'s handle does not fit the hinge that I see.")
    held.sort(key=lambda each: -each[0].score)
    return held[attempt % len(held)]


def _width(handle: Part, pick: Pose, around: Sequence[Part], tool: Gripper) -> float:
    """How far the fingers open: less beside another handle, as on a double door."""
    to_tool, span = np.linalg.inv(geometry.to_matrix(pick)), holds.span(handle, pick)
    margin = _MARGIN
    for other in around:
        corners = transform(to_tool, other.corners)
        low, high = corners.min(0), corners.max(0)
        gap = max(low[1], -high[1]) - span / 2
        beside = max(low[0], -high[0]) < tool.finger_width and low[2] < 0 and gap > 0
        if beside and other.label in ("handle", "knob"):
            margin = min(margin, (gap - tool.finger_thickness) / 2)
    if margin < holds.PLAY / 2:
        raise NoGrip("There is no room for a finger beside the handle.")
    return min(span + 2 * margin, tool.opening)
