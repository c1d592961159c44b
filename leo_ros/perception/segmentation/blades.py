"""The blade of a tool whose handle alone shows in noisy depth."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import components, summarize
from leo_ros.perception.segmentation.surfels import Surfels

_SHORTEST, _LONGEST = 0.05, 0.16
_LOW = 4
"""The most clearance of a handle."""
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
    length = np.linalg.norm((high - low)[:, :3].clip(0), axis=1)
    slim = (length > _SHORTEST) & (length < _LONGEST) & (4 * sizes * mean[:, 4] < length**2)
    for label in np.flatnonzero(slim & (high[:, 3] < _LOW)):
        away = np.linalg.norm(surfels.points - mean[label, :3].astype(np.float32), axis=1)
        own, bare = labels == label, support & (labels == 0) & (away < 2.2 * length[label])
        if not (close := bare & (away < length[label])).any():
            continue
        ground = np.median(surfels.colors[close], axis=0)
        bare[bare] = np.abs(surfels.colors[bare] - ground).sum(axis=1) > _CONTRAST
        whole = np.flatnonzero(own | bare)
        links = surfels.select(whole).neighbours
        first, side = np.nonzero(links >= 0)
        pieces = components(len(whole), first, links[first, side].astype(np.int64))
        whole = whole[np.isin(pieces, pieces[own[whole]])]
        reach = away[whole].max() / length[label]
        if 0.75 < reach < 2.1 and len(whole) < 3.5 * sizes[label]:
            labels[whole] = label
