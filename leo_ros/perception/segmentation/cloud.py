"""From an unorganised cloud to surfels in voxels, and from their labels back to points."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.kernels import dot, kernel
from leo_ros.perception.segmentation.surfels import Surfels
from leo_ros.perception.voxels import coarsen
from leo_ros.sensors.frame import Frame

_SURFELS = 100_000
_FINEST_VOXEL = 0.004
_NEIGHBOURS = 8


class Cloud:
    """Keeps one point of each voxel. Voxels grow until their number is bounded."""

    def __init__(self, frame: Frame, ignore: np.ndarray | None) -> None:
        self._used = frame.valid if ignore is None else frame.valid & ~ignore
        index = np.flatnonzero(self._used)
        points = frame.xyz.reshape(-1, 3).take(index, axis=0)
        self._owner, first, voxel = coarsen(points, _FINEST_VOXEL, _SURFELS, 1.2)
        colors = np.zeros(points.shape, np.uint8)
        if frame.rgb is not None:
            colors = frame.rgb.reshape(-1, 3).take(index, axis=0)
        self._points, self._colors = points, colors
        points, colors = points.take(first, axis=0), colors.take(first, axis=0)
        tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
        # In the tree's own order, each search finds in the cache what the last one left there.
        found = tree.query(points.take(tree.indices, axis=0), _NEIGHBOURS + 1)
        place = np.empty_like(tree.indices)
        place[tree.indices] = np.arange(len(place))
        gaps, near = (each.take(place, axis=0) for each in found)
        neighbours = np.where(np.isfinite(gaps), near, -1)[:, 1:].astype(np.int32)
        # A stray point's neighbours are far away, but theirs are not.
        spacing = np.nan_to_num(gaps[:, 4], posinf=voxel)
        spacing = np.minimum(spacing, 1.5 * spacing[neighbours].min(axis=1, initial=np.inf))
        spacing = spacing.clip(voxel).astype(np.float32)
        self.surfels = Surfels(points, colors, neighbours, spacing, spacing < 0, None)

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """Give each point the label of the most similar surfel around it."""
        near = self.surfels
        ids = np.zeros(self._used.shape, np.int32)
        ids[self._used] = _spread(
            labels,
            self._owner,
            self._points,
            self._colors,
            near.points,
            near.colors,
            near.neighbours,
            near.spacing,
        )
        return ids


@kernel
def _spread(
    labels: np.ndarray,
    owner: np.ndarray,
    points: np.ndarray,
    colors: np.ndarray,
    centres: np.ndarray,
    paints: np.ndarray,
    neighbours: np.ndarray,
    spacing: np.ndarray,
) -> np.ndarray:
    ids = np.zeros(len(points), np.int32)
    for i in range(len(points)):
        own, best = owner[i], np.inf
        for k in range(-1, neighbours.shape[1]):
            j = own if k < 0 else neighbours[own, k]
            if j < 0 or (k >= 0 and labels[j] == ids[i]):
                continue
            cost = 0.0
            for c in range(3):
                cost += ((points[i, c] - centres[j, c]) / spacing[own]) ** 2
                cost += ((np.int32(colors[i, c]) - np.int32(paints[j, c])) / 40) ** 2
            if cost < best:
                best, ids[i] = cost, labels[j]
    return ids


def open_sides(surfels: Surfels, level: np.ndarray) -> np.ndarray:
    """For each surfel, the sum of the directions from which it can be seen.

    A cloud does not say where its sensor stood, so this tells outside from inside.
    `level` has two horizontal axes and up as its rows.
    """
    sides = np.zeros_like(surfels.points)
    cell = 2 * float(np.median(surfels.spacing))
    for turn, rise in enumerate(np.linspace(0.2, 0.98, 24)):
        cos, sin, flat = np.cos(2.4 * turn), np.sin(2.4 * turn), np.sqrt(1 - rise**2)
        axes = [[-sin, cos, 0], [-rise * cos, -rise * sin, flat], [flat * cos, flat * sin, rise]]
        _add_visible(surfels.points, (axes @ level).astype(np.float32), cell, sides)
    for _ in range(3):
        sides = sides + sides[surfels.neighbours].sum(axis=1)
    return sides


@kernel
def _add_visible(points: np.ndarray, axes: np.ndarray, cell: float, sides: np.ndarray) -> None:
    nearest = np.full(512 * 512, -np.inf, np.float32)
    slots = np.empty(len(points), np.int64)
    for i in range(len(points)):
        u, v = np.floor(dot(axes, 0, points, i) / cell), np.floor(dot(axes, 1, points, i) / cell)
        slots[i] = (int(u) & 511) * 512 + (int(v) & 511)
        nearest[slots[i]] = max(nearest[slots[i]], dot(axes, 2, points, i))
    for i in range(len(points)):
        if dot(axes, 2, points, i) > nearest[slots[i]] - 1.5 * cell:
            for c in range(3):
                sides[i, c] += axes[2, c]
