"""Plain solids of different colours whose faces are flush, such as a neat stack of blocks."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import kernel, number_sets, same_paint, summarize, unite
from leo_ros.perception.segmentation.parts import Parts
from leo_ros.perception.segmentation.surfels import Surfels


def split_paints(surfels: Surfels, parts: Parts, labels: np.ndarray) -> np.ndarray:
    """Split each object that is made up of substantial pieces, each of one colour.

    Print is not plain enough for that, and a lid, a label or a lining is not substantial.
    """
    part = parts.labels
    index = np.flatnonzero(((parts.variety > 0.025) & (parts.width < 0.45))[part] & (labels > 0))
    if not len(index):
        return labels
    chosen, owners = surfels.select(index), labels[index]
    regions = _regions(chosen.colors, chosen.neighbours, owners)
    sizes = np.bincount(regions)
    owner = np.zeros(len(sizes), np.int64)
    owner[regions] = owners
    totals = np.bincount(owners)
    large = (sizes > 0.1 * totals[owner]) & (sizes > 40)
    covered = np.bincount(owner, sizes * large) > 0.9 * totals
    large &= (covered & (np.bincount(owner, large) > 1))[owner]
    if not large.any():
        return labels
    tint = chosen.colors + 15.0
    tint /= tint.sum(axis=1, keepdims=True)
    values = np.c_[parts.points[index], tint, (tint**2).sum(axis=1)].astype(np.float32)
    _, mean, low, high = summarize(regions, values, len(sizes))
    extent = (high - low)[:, :3]
    plain = mean[:, 6] - (mean[:, 3:6] ** 2).sum(axis=1) < 0.022**2
    stout = extent[:, 2] > np.maximum(0.015, 0.4 * extent[:, :2].max(axis=1))
    stout &= extent[:, :2].max(axis=1) > 0.015
    whole = np.zeros(len(sizes), np.int64)
    whole[regions] = part[index]
    stout &= ~parts.vessel[whole]
    beside = extent[:, :2].max(axis=1) < 0.8 * parts.width[whole]
    beside &= (low[:, 2] < parts.low[whole, 2] + 0.005) & (extent[:, :2].min(axis=1) > 0.04)
    large &= (np.bincount(owner, large & ~(plain & (stout | beside))) == 0)[owner]
    labels = labels.copy()
    for id in np.unique(owner[large]):
        pieces, members = np.flatnonzero(large & (owner == id)), np.flatnonzero(owners == id)
        unlike = np.abs(values[members, None, 3:6] - mean[pieces, 3:6]).sum(axis=2)
        own = regions[members, None] == pieces
        choice = np.where(own, -1, unlike).argmin(axis=1)
        labels[index[members]] = np.where(choice == 0, id, labels.max() + choice)
    return labels


@kernel
def _regions(colors: np.ndarray, neighbours: np.ndarray, labels: np.ndarray) -> np.ndarray:
    parent = np.arange(len(colors))
    for i in range(len(colors)):
        for k in range(neighbours.shape[1]):
            j = np.int64(neighbours[i, k])
            new = 0 <= j < i and labels[i] == labels[j] and parent[i] != parent[j]
            if new and same_paint(colors, i, colors, j, 0.4, 2.5):
                unite(parent, i, j)
    return number_sets(parent)
