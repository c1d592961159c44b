"""The segmenter splits some objects, such as a mug or a screwdriver. These rules allow for it."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree

from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.vocabulary import vocabulary

_TOUCH = 0.007
_UNSEEN = 0.025
"""How much of a thin shaft noisy depth may leave out."""
_WALL = 0.02
"""No whole vessel is as narrow."""


def touching(graph: SceneGraph, index: int, reach: float = _TOUCH) -> list[int]:
    """The objects whose surface meets this one's."""
    close = graph.distances[index] < (graph.bulk + graph.bulk[index]) / 2 + reach - _TOUCH
    close[index] = False
    own = KDTree(graph.points(index))
    gaps = {i: own.query(graph.points(i))[0].min() for i in np.flatnonzero(close).tolist()}
    return [i for i, gap in gaps.items() if gap < reach]


def without_scraps(graph: SceneGraph, found: np.ndarray) -> np.ndarray:
    """Of objects that all fit one name, drops those that only seem to because they are part of
    another: a stub on it, a shard of surface within its outline, more of its paint, or the far
    wall of a vessel."""

    def is_scrap(piece: int, whole: int) -> bool:
        small, large = graph.objects[piece], graph.objects[whole]
        if graph.bulk[piece] >= graph.bulk[whole]:
            return False
        wall = small.label == large.label in vocabulary().hollow and small.size[1] < _WALL
        if wall and graph.distances[piece, whole] < large.size[0]:
            return True
        if small.color == large.color and whole in touching(graph, piece, _UNSEEN):
            return True
        if whole not in touching(graph, piece):
            return False
        spreads = np.linalg.svd(graph.points(piece) - graph.points(piece).mean(axis=0), False)[1]
        within = graph.distances[piece, whole] < 0.6 * graph.sizes[whole, 0]
        shard = (
            within
            and spreads[-1] < 0.45 * spreads[0]
            and graph.bottoms[piece] < graph.tops[whole] - _TOUCH
        )
        return bool(shard or graph.bulk[piece] < 0.25 * graph.bulk[whole])

    return np.array([i for i in found if not any(is_scrap(i, j) for j in found)], int)
