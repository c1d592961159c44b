"""Views of furniture. A part of a sofa looks like an armchair, so only the whole is kept."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leo_ros.perception.archive import SavedView
from leo_ros.perception.mapping.observation import Blob, Capture, Observation
from leo_ros.perception.mapping.views import Album, Shot, crop
from leo_ros.perception.segmentation.rooms import FURNITURE

_SAME_SIDE = np.cos(np.radians(35))
_FARTHEST, _FEWEST_PIXELS, _ENOUGH_PIXELS = 4.5, 14, 150
_MOST_VIEWS = 3
_POOR = 2.0
"""The score of a view that any other replaces."""


class Portraits(Album):
    """An album that also takes the views of a moving camera in a room."""

    def __init__(self, saved: Sequence[SavedView] = ()) -> None:
        self._shots = [Shot(s.score, s.direction, Blob(s.points, s.colors), s.view) for s in saved]

    def export(self) -> list[SavedView]:
        return [
            SavedView(s.view, float(s.score), s.direction, s.blob.points, s.blob.colors)
            for s in self._shots
        ]

    def consider(self, capture: Capture, seen: Observation, whole: Blob, familiar: bool) -> bool:
        """Drop views that prove partial, and take this one if it is better. Whether any changed."""
        before = self._shots
        shots = self._shots = [
            s for s in before if s.blob.span > (0.75 if s.score > _POOR else 0.6) * whole.span
        ]
        score = quality(capture, seen, whole, familiar)
        direction = capture.sight.eye - seen.blob.centre
        direction = direction / (np.linalg.norm(direction) + 1e-9)
        rival = next((shot for shot in shots if shot.direction @ direction > _SAME_SIDE), None)
        rival = rival or (shots[-1] if len(shots) == _MOST_VIEWS else None)
        needed = max(1.4 * rival.score if rival else 0, 0.7 * shots[0].score if shots else 0)
        if score <= max(needed, _POOR if shots else 0) or capture.frame.rgb is None:
            return len(shots) != len(before)
        sample = seen.blob.select(np.arange(0, len(seen.blob.points), 4))
        shots = [
            *(s for s in shots if s is not rival),
            Shot(score, direction, sample, crop(capture, seen, score > _POOR)),
        ]
        shots.sort(key=lambda shot: -shot.score)
        self._shots = [shot for shot in shots if shot.score > 0.5 * shots[0].score]
        return True


def quality(capture: Capture, seen: Observation, whole: Blob, familiar: bool = False) -> float:
    """Grows with size in the image. 0 for a glimpse: far, tiny, cut off or half hidden.

    Of a `familiar` object, whose extent is known, a glimpse of nearly all is better than nothing.
    """
    sight, room = capture.sight, capture.found.room
    assert room is not None
    top, left, bottom, right = seen.window.tolist()
    height, width = sight.depth.shape
    side = max(bottom - top, right - left)
    if side < _FEWEST_PIXELS or np.linalg.norm(seen.blob.centre - sight.eye) > _FARTHEST:
        return 0
    if seen.blob.span < 0.8 * whole.span:
        most = familiar and seen.blob.span > 0.65 * whole.span and whole.span > 1.2
        return _POOR if most else 0
    # Registration leaves a blank frame round the depth, so look for the last reading.
    rows, columns = np.s_[top : bottom + 1], np.s_[left : right + 1]
    margins = (
        sight.depth[: max(top - 3, 0), columns],
        sight.depth[bottom + 4 :, columns],
        sight.depth[rows, : max(left - 3, 0)],
        sight.depth[rows, right + 4 :],
    )
    edges = (top < 0.1 * height, bottom > 0.9 * height, left < 0.1 * width, right > 0.9 * width)
    above, below, *aside = (e and not m.any() for e, m in zip(edges, margins, strict=True))
    low, high = seen.blob.bounds[:, 2] - room.floor
    cropped = any(aside) or (above and (high < 1.45 or low > 0.3)) or (below and low > 0.3 * high)
    hidden = _hidden(capture, seen, room.kinds[seen.instance] == FURNITURE and low > 0.15)
    if cropped or hidden > 0.3:
        most = familiar and not (above and high < 1.2) and seen.blob.span > 0.85 * whole.span
        return 0.12 * min(side, _ENOUGH_PIXELS) * (1 - hidden) if most else 0
    complete = min(seen.blob.span / whole.span, 1) ** 2 * (1 - 2 * hidden)
    return min(side, _ENOUGH_PIXELS) * complete * (0.8 if above else 1) * (0.7 if below else 1)


def is_scrap(capture: Capture, seen: Observation) -> bool:
    """Whether a lone picture of a room shows too little of a thing to name it."""
    room = capture.found.room
    if room is None or capture.found.camera is None or capture.roaming:
        return False
    small = room.kinds[seen.instance] == FURNITURE and seen.blob.span < 1.3
    return small and _hidden(capture, seen, False) > 0.25


def _hidden(capture: Capture, seen: Observation, afloat: bool) -> float:
    """The share of its left, right or, if it seems `afloat`, lower edge that something hides."""
    top, left, bottom, right = seen.window.tolist()
    window = np.s_[max(top - 4, 0) : bottom + 5 : 2, max(left - 4, 0) : right + 5 : 2]
    own, depth = capture.found.ids[window] == seen.instance, capture.sight.depth[window]
    shares = []
    for mask, ranges in (
        (own, depth),
        (own[:, ::-1], depth[:, ::-1]),
        (own.T[:, ::-1], depth.T[:, ::-1]),
    ):
        rows = np.flatnonzero(mask.any(axis=1))
        edge = mask[rows].argmax(axis=1)
        beyond = ranges[rows, np.maximum(edge - 2, 0)]
        covered = (beyond > 0) & (beyond < 0.97 * ranges[rows, edge] - 0.03)
        shares.append(covered.sum() / max(len(rows), 1))
    return float(max(shares[0], shares[1], 1.5 * afloat * shares[2]) * 0.6)
