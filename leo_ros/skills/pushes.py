"""Sweeps of a blade that gather a pile on a mark. Results are in the viewpoint's frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leo_ros.perception.graph import SceneGraph
from leo_ros.skills.poses import plane_axes

_SLACK = 0.004
"""What overhangs the mark by less than this is on it."""


def strays(graph: SceneGraph, index: int, target: int) -> np.ndarray:
    """The object's points beyond the mark. A clump can lie partly in it and partly out."""
    points, yaw = graph.points(index), graph.yaw(target)
    axes = plane_axes(yaw)
    local = (points[:, :2] - graph.centers[target, :2]) @ axes
    beyond = (np.abs(local) > graph.sizes[target, :2] / 2 + _SLACK).any(axis=1)
    return points[beyond] if beyond.sum() > 2 else points[:0]


def sweep(
    graph: SceneGraph, things: Sequence[int], target: int, width: float
) -> tuple[int, np.ndarray, np.ndarray]:
    """The piece to start at, and the start and end of the best sweep over the strays of `things`.

    It starts at the far end of its lane, so the blade never comes down on the pile.
    """
    pieces = [strays(graph, index, target) for index in things]
    points, owners = np.concatenate(pieces), np.repeat(things, list(map(len, pieces)))
    middle = graph.centers[target, :2]
    kept = np.unique(np.round(points[:, :2] / 0.004), axis=0, return_index=True)[1]
    points, owners = points[kept], owners[kept]
    offsets = points[:, :2] - middle
    away = np.linalg.norm(offsets, axis=1)
    outward = offsets / away[:, None]
    along, across = outward @ offsets.T, (outward[:, ::-1] * (-1, 1)) @ offsets.T
    behind = np.where(np.abs(across) < width / 2 + 0.004, along - away[:, None], 0).max(axis=1)
    # What is far out counts most: a later sweep would have to come back for it.
    gain = ((np.abs(across) < 0.4 * width) & (along > 0)) @ away**2
    best = np.lexsort((-gain, np.maximum(behind, 0.008)))[0]
    # Stopping short leaves room for the heap that the blade drives before it.
    end = middle + outward[best] * 0.22 * graph.sizes[target, 1]
    return int(owners[best]), points[best], np.array([*end, points[best, 2]])
