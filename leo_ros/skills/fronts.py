"""Gives an open door or drawer back to its piece of furniture.

Seen from before, an open front hides what joins it to its case. So it comes as a fixture of its
own, and on its own it looks shut, or like no part at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from leo_ros.perception.fixtures import Fixture

_FLAT = 0.02
"""Metres from a board's plane within which half its points lie."""
_BESIDE = 0.04
"""Radians between two rays that meet at an outline."""
_BEHIND = 0.03, 0.6
"""The least and the most metres from an open front to what shows of its case."""
_OVER = 0.05
"""How far a front may seem to rise above its case."""


def rejoined(fixtures: Sequence[Fixture]) -> list[Fixture]:
    """One frame's, with each board joined to what it hides, if that is near and as high."""
    if len(fixtures) < 2 or fixtures[0].eye is None:
        return list(fixtures)
    clouds = [x.points[:: len(x.points) // 1500 + 1] - x.eye for x in fixtures]
    joined = np.zeros((len(clouds),) * 2, bool)
    for index, board in enumerate(clouds):
        centred = board - board.mean(0)
        if np.median(np.abs(centred @ np.linalg.eigh(centred.T @ centred)[1][:, 0])) < _FLAT:
            hidden = _hidden(board, clouds)
            if any(clouds[i][:, 2].max() > board[:, 2].max() - _OVER for i in hidden):
                joined[index, hidden] = True
    count, pieces = connected_components(joined, directed=False)
    return [_union(list(compress(fixtures, pieces == n))) for n in range(count)]


def _hidden(board: np.ndarray, clouds: Sequence[np.ndarray]) -> list[int]:
    """Those that show just behind the board's outline. The camera is at the origin."""
    near = np.linalg.norm(board, axis=1)
    rays, found = cKDTree(board / near[:, None]), []
    for index, cloud in enumerate(clouds):
        far = np.linalg.norm(cloud, axis=1)
        angles, nearest = rays.query(cloud / far[:, None], distance_upper_bound=_BESIDE)
        beside = np.isfinite(angles)
        gaps = far[beside] - near[nearest[beside]]
        if len(gaps) > 5 and _BEHIND[0] < np.percentile(gaps, 20) < _BEHIND[1]:
            found.append(index)
    return found


def _union(fixtures: Sequence[Fixture]) -> Fixture:
    colors = [x.colors for x in fixtures if x.colors is not None]
    points = np.concatenate([x.points for x in fixtures])
    return replace(fixtures[0], points=points, colors=np.concatenate(colors) if colors else None)
