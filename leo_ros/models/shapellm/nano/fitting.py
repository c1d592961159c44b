"""From the dense head's cells to parts: cells that agree are one part, and its box is fitted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from leo_ros.models.shapellm.nano import cells
from leo_ros.models.shapellm.nano.assembly import carrier
from leo_ros.models.shapellm.nano.facades import CELL, NOTHING, Facade
from leo_ros.perception.colors import name_color
from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import CATEGORIES, LABELS, PANELS, Joint, Part

FAINTEST = 0.05
"""The least score of a part that is kept as a candidate, and the least quality of its best cell."""
_EVEN = (0.36, 0.45)
"""On tuning objects, half the small parts and half the panels with this raw score are real."""
_PANEL = np.array([label in PANELS for label in LABELS.values()])
_SAME_LABEL = np.array([[a == b for a in LABELS.values()] for b in LABELS.values()])
_MOST_PARTS = 150


@dataclass(frozen=True, eq=False)
class _Votes:
    """The cells that may lie on a part."""

    output: np.ndarray
    points: np.ndarray
    shares: np.ndarray
    """Of each class."""
    quality: np.ndarray
    low: np.ndarray
    high: np.ndarray
    pixels: np.ndarray


def is_promising(facade: Facade, output: np.ndarray) -> bool:
    """Whether any cell may lie on a part."""
    return bool((expit(output[facade.depth > NOTHING / 2, cells.QUALITY]) > 2 * FAINTEST).any())


def fit(facade: Facade, output: np.ndarray, middle: np.ndarray) -> list[Part]:
    """The parts in one facade. `middle` is that of the object."""
    filled = facade.depth > NOTHING / 2
    shares = softmax(output[..., cells.CLASS], axis=-1)
    on = filled & (shares[..., 0] < 0.7)
    said, pixels = output[on], (np.argwhere(on)[:, ::-1] + 0.5) * CELL
    low, high = cells.faces(said[:, cells.BOX], np)
    quality = expit(said[:, cells.QUALITY])
    votes = _Votes(said, facade.anchors[on], shares[on, 1:], quality, low, high, pixels)
    found: list[Part] = []
    panel = votes.shares[:, _PANEL].sum(1) > votes.shares[:, ~_PANEL].sum(1)
    for kind in (panel, ~panel):
        for members, coverage in _groups(votes, np.flatnonzero(kind), filled):
            if kind is panel:
                normal = _normal(facade, votes.points[members])
            else:
                under = carrier(votes.points[members].mean(0), found, 0.1 / facade.scale[2])
                normal = facade.axes[:, 2] if under is None else under.box.axes[:, 2]
            part = _part(facade, votes, members, facade.square_to(normal), middle)
            even = _EVEN[kind is panel]
            score = float(expit((part.score * min(coverage / 0.5, 1) - even) / 0.05))
            if score >= FAINTEST:
                shown = members[:: len(members) // 24 + 1]
                color = "" if facade.colors is None else name_color(facade.colors[on][shown])
                found.append(replace(part, score=score, color=color))
    return found


def _groups(
    votes: _Votes, rest: np.ndarray, filled: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Cells that draw the same rectangle, and the share of it that they cover."""
    low, high = votes.pixels + votes.low[:, :2], votes.pixels + votes.high[:, :2]
    # A pixel's error must not set apart the cells of a thin handle.
    low, high = np.minimum(low, high) - 1, high + 1
    areas = (high - low).prod(1)
    for _ in range(_MOST_PARTS):
        if not len(rest) or votes.quality[best := rest[votes.quality[rest].argmax()]] < FAINTEST:
            return
        least, most = low[best], high[best]
        for _ in range(2):
            shared = (np.minimum(high[rest], most) - np.maximum(low[rest], least)).clip(0).prod(1)
            overlap = shared / (areas[rest] + (most - least).prod() - shared)
            members = rest[overlap >= min(0.45, overlap.max())]
            weights = votes.quality[members]
            least, most = (np.average(x[members], 0, weights) for x in (low, high))
        (left, bottom), (right, top) = (
            (np.array([least + 1, most - 1]) / CELL).round().clip(0)
        ).astype(int)
        yield members, len(members) / max(int(filled[bottom:top, left:right].sum()), 1)
        inside = ((votes.pixels[rest] > least + 1) & (votes.pixels[rest] < most - 1)).all(1)
        rest = rest[(overlap < np.where(inside, 0.2, 0.45)) & (rest != best)]


def _normal(facade: Facade, points: np.ndarray) -> np.ndarray:
    """Of the plane that most of the points lie in. It leans to the facade's where few agree."""
    local = (points - points.mean(0)) @ facade.axes * facade.scale[2]
    terms, weights = np.c_[local[:, :2], np.ones(len(local))], np.ones(len(local))
    for slack in (0.03, 0.015, 0.008, 0.005, 0.004):
        weighted = terms.T * weights
        plane = np.linalg.solve(weighted @ terms + 1e-3 * np.eye(3), weighted @ local[:, 2])
        weights = 1 / (1 + ((terms @ plane - local[:, 2]) / slack) ** 2) ** 2
    normal = facade.axes @ np.append(-plane[:2] * (np.abs(plane[:2]) > 0.015), 1)
    return normal / np.linalg.norm(normal)


def _part(
    facade: Facade, votes: _Votes, members: np.ndarray, axes: np.ndarray, middle: np.ndarray
) -> Part:
    quality, local = votes.quality[members], votes.points[members] @ axes

    def face(reach: np.ndarray) -> np.ndarray:
        """Cells near an edge see best where it is."""
        weights = quality[:, None] ** 2 / (np.abs(reach) * (1, 1, 0) + 6)
        return np.average(local + reach / facade.scale, 0, weights)

    low, high = face(votes.low[members]), face(votes.high[members])
    size = np.maximum(high - low, (0.8, 0.8, 0.002) / facade.scale)
    said = np.average(votes.output[members], 0, quality)
    shares = np.average(votes.shares[members], 0, quality)
    category = CATEGORIES[int((_SAME_LABEL @ shares + 0.01 * shares).argmax())]
    box = Box(axes @ (low + high) / 2, axes, size)
    behind = said[cells.BEHIND] > 0 and LABELS[category] in ("door", "lid")
    joint = _joint(category, box, said, -axes[:, 2] if behind else axes[:, 2], middle)
    box = replace(box, axes=axes * (-1, 1, -1)) if behind else box
    return Part(category, box, joint, score=float(np.sqrt(quality.mean() * shares.sum())))


_MOTIONS = {
    "slider_button": (3,),
    "hinge_door": (1, 2, 4, 5),
    "slider_drawer": (3,),
    "slider_lid": (1, 2, 3),
    "hinge_lid": (4, 5),
    "hinge_knob": (6,),
    "hinge_handle": (4, 5, 6),
}
"""The entries of `cells.MOTION` that each class can have."""


def _joint(
    category: str, box: Box, said: np.ndarray, outward: np.ndarray, middle: np.ndarray
) -> Joint:
    if category not in _MOTIONS:
        return Joint()
    turns, along = divmod(max(_MOTIONS[category], key=said[cells.MOTION].item) - 1, 3)
    axis, opened = box.axes[:, along], max(float(said[cells.OPENED]), 0.0)
    if not turns:
        ways = (middle - box.center, axis, -outward if category == "slider_button" else outward)
        axis = axis * np.copysign(1, axis @ ways[along])
        return Joint("slide", axis, box.center, opened * box.size[along])
    at = said[cells.PIVOT].clip(-1, 1) * (category != "hinge_knob")
    if along < 2:
        at = np.copysign(np.eye(2)[1 - along], at)
    return hinge(box, along, at, outward, opened)


def hinge(box: Box, along: int, at: np.ndarray, outward: np.ndarray, opened: float) -> Joint:
    """Along that axis of the box, through the spot `at` (-1 to 1) of its inner face."""
    axis = box.axes[:, along]
    pivot = box.center + box.axes[:, :2] @ (at * box.size[:2] / 2) - outward * box.size[2] / 2
    if along < 2:
        axis = axis * np.copysign(1, np.cross(axis, box.center - pivot) @ outward)
    return Joint("hinge", axis, pivot, opened)
