"""How far a door, drawer or lid stands open, measured against the body that it is on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.models.shapellm.nano.facades import Subject
from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import PANELS, SURE, Part
from leo_ros.perception.squaring import heading

_PLAY = 0.03
"""In object sizes: how far a shut front may stand out."""
_FRONT = 1.6, 0.9
"""How far from its middle a drawer's front may reach, in the widths and heights of its box."""
_BOARD, _GAP = 0.05, 0.06
"""In object sizes: how thick a front mostly is at most, and a clear gap behind one."""
_FEWEST = 50
"""Points that show a case."""


def measured(parts: Sequence[Part], subject: Subject) -> list[Part]:
    points, sure = subject.sample + subject.middle, [part for part in parts if part.score > SURE]
    free = np.ones(len(points), bool)
    for part in sure:
        free &= ~part.box.contains(points, 0.02 * subject.size)
    body = points[free] if free.sum() > _FEWEST else points

    # The subject's own axes may be those of an open door.
    axes = Rotation.from_euler("z", heading((body - subject.middle).astype(np.float32))).as_matrix()
    low, high = np.quantile(body @ axes, (0.01, 0.99), axis=0)
    case = Box(axes @ (low + high) / 2, axes, high - low)

    def measure(part: Part) -> Part:
        if part.label == "drawer":
            opened = _drawn(part, sure, body, subject.size)
        elif part.label in PANELS and part.motion == "hinge":
            opened = _swung(part, case, subject.size)
        else:
            return part
        return replace(part, joint=replace(part.joint, opened=opened))

    return [measure(part) for part in parts]


def _drawn(drawer: Part, parts: Sequence[Part], body: np.ndarray, size: float) -> float:
    """Beyond the case's front or, if one is farther back, another drawer's."""
    out = drawer.box.axes[:, 2]
    row = (p for p in (drawer, *parts) if p.label == "drawer" and p.axis @ out > 0.95)
    fronts = [p.box.center @ out + p.size[2] / 2 for p in row]
    case = _without(drawer, body, size)
    opened = fronts[0] - min(*fronts, np.quantile(case @ out, 0.985) + _PLAY * size)
    return float(opened * (opened > _PLAY * size / 2))


def _without(drawer: Part, body: np.ndarray, size: float) -> np.ndarray:
    """Its walls show behind its box, and its front may be larger than that. Neither is the case."""
    local = drawer.box.local(body)
    aside, behind = np.abs(local[:, :2]) - 0.02 * size, drawer.size[2] / 2 - local[:, 2]
    beside = (aside > drawer.size[:2] / 2).any(1)
    # A thick front ends where nothing shows for a while.
    depths = np.sort(np.append(behind[beside & (behind > 0)], 0))
    ends = depths[:-1][(np.diff(depths) > _GAP * size) & (depths[:-1] < 3 * _BOARD * size)]
    board = max([_BOARD * size, *ends[:1]])
    front = (behind <= board) & (aside < _FRONT * drawer.size[:2]).all(1)
    return body[case] if (case := beside & ~front).sum() > _FEWEST else body


def _swung(panel: Part, case: Box, size: float) -> float:
    """The least turn back that squares it to the body: a lid level, a door against the case."""
    out, axis = panel.box.axes[:, 2], panel.axis
    normals = np.eye(3)[2:] if panel.label == "lid" else np.r_[case.axes.T[:2], -case.axes.T[:2]]
    normals = normals[np.abs(normals @ axis) < 0.5]
    turns = np.arctan2(np.cross(normals, out) @ axis, normals @ out)
    turns = np.sort((turns + 0.15) % (2 * np.pi) - 0.15)
    for turn in turns[turns < 4]:
        shut = panel.box.moved(panel.joint.by(-turn))
        if panel.label == "lid" or case.contains(shut.center, _PLAY * size + panel.size[2]):
            return max(float(turn), 0.0)
    return float(turns[0]) if len(turns) and 0 < turns[0] < 4 else 0.0
