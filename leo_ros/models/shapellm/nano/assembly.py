"""Puts together the parts that several facades and views show of one object of a given size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leo_ros.perception.parts import PANELS, SURE, Part

_DOUBT = 0.1
"""What is left of the score of a bare panel that does not go with the object's best."""


def carrier(point: np.ndarray, parts: Sequence[Part], reach: float) -> Part | None:
    """The door, drawer or lid whose outside is under the point, and at most `reach` from it."""

    def distance(part: Part) -> float:
        local = part.box.local(point)
        beside = float((np.abs(local) - part.size / 2)[:2].max())
        return abs(local[2] - part.size[2] / 2) + 10 * max(beside, 0)

    near = [part for part in parts if part.label in PANELS and distance(part) < reach]
    return min(near, key=lambda part: distance(part) - 3 * reach * part.score, default=None)


def same(a: Part, b: Part, size: float, slack: float = 0.0) -> bool:
    """Whether one's face covers most of the other's, give or take a shift of `slack`."""
    panels = a.label in PANELS
    if panels != (b.label in PANELS):
        return False
    if np.abs(a.box.center - b.box.center).max() > max(a.size.max(), b.size.max()) + slack:
        return False
    corners = a.box.local(b.corners[4:] if b.label == "drawer" else b.corners)
    if panels and abs(a.box.axes[:, 2] @ b.box.axes[:, 2]) < 0.9:
        return False
    level = a.size[2] / 2 * (a.label == "drawer")
    if abs(corners[:, 2].mean() - level) > (0.04 if panels else 0.06) * size + slack:
        return False
    margin = 0.004 * size + slack * (not panels)
    low, high = corners[:, :2].min(0) - margin, corners[:, :2].max(0) + margin
    half = a.size[:2] / 2 + margin
    shared = (np.minimum(high, half) - np.maximum(low, -half)).clip(0).prod()
    return bool(shared > 0.4 * min((high - low).prod(), 4 * half.prod()))


def distinct(parts: Sequence[Part], size: float, slack: float = 0.0) -> list[Part]:
    """The best sighting of each part."""
    kept: list[Part] = []
    for part in sorted(parts, key=lambda part: -part.score):
        if not any(same(other, part, size, slack) for other in kept):
            kept.append(part)
    return kept


def plausible(parts: Sequence[Part], size: float) -> list[Part]:
    """On its own, a cabinet's top looks like a lid and its back like a door. Its front tells."""
    held = {part.parent for part in attached(parts, size) if part.score > SURE}

    def shut(part: Part) -> np.ndarray:
        return part.joint.by(-part.joint.opened)[:3, :3] @ part.box.axes[:, 2]

    panels = [part for part in parts if part.label in PANELS]

    def evidence(part: Part) -> float:
        bare_top = part.label == "lid" and part.joint.opened < 0.3
        return part.score + 0.5 * (part in held) - 0.6 * bare_top

    best = max(panels, key=evidence, default=None)

    def judge(part: Part) -> Part:
        if best is None or part not in panels or part in held:
            return part
        alike = (part.label == "lid") == (best.label == "lid")
        alike &= part.joint.opened > 0.3 or shut(part) @ shut(best) > 0.3
        return part if alike else replace(part, score=part.score * _DOUBT)

    return [judge(part) for part in parts]


def attached(parts: Sequence[Part], size: float) -> list[Part]:
    """With each small part's `parent` set, and a fixed handle's joint."""

    def attach(part: Part) -> Part:
        foot = part.box.center - part.box.axes[:, 2] * part.size[2] / 2
        reach = 0.06 * size + 1.5 * part.size[2]  # A camera may not see a handle's posts.
        if part.label in PANELS or (parent := carrier(foot, parts, reach)) is None:
            return part
        mover = parent if part.motion == "fixed" else part
        return replace(part, parent=parent, joint=mover.joint)

    return [attach(part) for part in parts]
