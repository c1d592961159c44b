"""The blade of a tool whose handle alone shows in noisy depth."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.kernels import components, summarize
from leo_ros.perception.segmentation.clearance import LOW
from leo_ros.perception.segmentation.surfels import Surfels

_SHORTEST, _LONGEST = 0.05, 0.16
_REACH = 0.2
"""From a handle's middle. A streak that goes on farther is a shadow or a seam."""
_CONTRAST = 24
"""Against the support, summed over the channels. Dull metal differs no more than a shadow does."""


def add_blades(
    surfels: Surfels, labels: np.ndarray, support: np.ndarray, clearance: np.ndarray
) -> None:
    """Extend each low, slim object, in place, over any streak on the support that continues it.

    So low a thing casts no shadow that would make it much longer.
    """
    if not len(index := np.flatnonzero(labels)):
        return
    values = np.c_[surfels.points[index], clearance[index], surfels.spacing[index] ** 2]
    sizes, mean, low, high = summarize(
        labels[index].astype(np.int64), values.astype(np.float32), labels.max() + 1
    )
    length = np.linalg.norm((high[:, :3] - low[:, :3]).clip(0), axis=1)
    slim = (length > _SHORTEST) & (length < _LONGEST) & (2.5 * sizes * mean[:, 4] < length**2)
    changed = False
    for label in np.flatnonzero(slim & (high[:, 3] < LOW)):
        away = np.linalg.norm(surfels.points - mean[label, :3].astype(np.float32), axis=1)
        own, bare = labels == label, support & (labels != label) & (away < _REACH)
        if not (own.any() and (close := bare & (away < length[label])).any()):
            continue
        ground = np.median(surfels.colors[close], axis=0)
        bare[bare] = np.abs(surfels.colors[bare] - ground).sum(axis=1) > _CONTRAST
        whole = np.flatnonzero(own | bare)
        gap = 3.5 * np.sqrt(mean[label, 4])  # In places the metal is just as bright as the support.
        pairs = cKDTree(surfels.points[whole]).query_pairs(gap, output_type="ndarray")
        pieces = components(len(whole), *np.ascontiguousarray(pairs.T))
        whole = whole[np.isin(pieces, pieces[own[whole]])]
        ends = 0.75 * length[label] < away[whole].max() < 0.95 * _REACH
        if ends and len(whole) < 4 * sizes[label]:
            labels[whole] = label
            changed = True
    if changed:  # A blade may have been a mark of its own.
        labels[:] = np.cumsum(np.r_[0, np.bincount(labels)[1:] > 0])[labels]
