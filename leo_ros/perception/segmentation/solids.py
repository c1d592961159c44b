"""Patches that meet at convex edges, or continue each other smoothly, bound one solid."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import kernel, number_sets
from leo_ros.perception.segmentation.parts import Parts
from leo_ros.perception.segmentation.seams import ALIKE, CREASE, HIDDEN, HIDES, TOUCH

_FLAT_SLOPE = 0.08
"""A seam this slightly concave still counts as flat."""
_GENTLE = 0.75
"""Cosine between the patches of a smooth curve."""
_SHORTEST_SEAM = 0.25
"""As a share of the side of the smaller patch."""


def join_convex(parts: Parts) -> None:
    """Join `parts`, which are still single patches, into solids."""
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    normal_a, normal_b = parts.patch_normals[a], parts.patch_normals[b]
    step = parts.centre[b] - parts.centre[a]
    span = np.sqrt(_dot(step, step)) + 1e-9
    # At a convex edge, each patch lies behind the other's plane.
    rise_a, rise_b = _dot(normal_a, step), -_dot(normal_b, step)
    noise = np.maximum(parts.noise[a], parts.noise[b])
    convex = np.maximum(rise_a, rise_b) < noise + _FLAT_SLOPE * span
    gentle = _dot(normal_a, normal_b) > _GENTLE
    smooth = gentle & (counts[:, ALIKE] > 0.8 * counts[:, TOUCH])
    smooth &= np.minimum(rise_a, rise_b) > -noise
    plain = np.maximum(parts.variety[a], parts.variety[b]) < 0.01
    convex &= ~(gentle & plain & (counts[:, ALIKE] == 0) & ~parts.match(a, b))
    joined = counts[:, CREASE] * (convex | smooth)
    cut = counts[:, TOUCH] - joined + 0.5 * (counts[:, HIDES] + counts[:, HIDDEN])
    joined *= joined >= _SHORTEST_SEAM * np.sqrt(np.minimum(parts.size[a], parts.size[b]))
    once = np.flatnonzero(~parts.rough[a] & ~parts.rough[b] & (a < b))
    order = once[np.argsort(-(joined * np.where(convex, 1, 0.3))[once], kind="stable")]
    solids = _agglomerate(len(parts.size), a[order], b[order], (joined - cut)[order])
    hollowness = counts[:, CREASE] * (rise_a + rise_b) / span * (solids[a] == solids[b])
    parts.regroup(solids, np.bincount(a, hollowness, len(solids)))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


@kernel
def _agglomerate(count: int, a: np.ndarray, b: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Join across each seam in turn, if all the seams between the two sides vote for it."""
    group = np.arange(count)
    for e in range(len(a)):
        low, high = min(group[a[e]], group[b[e]]), max(group[a[e]], group[b[e]])
        if votes[e] <= 0 or low == high:
            continue
        total = 0.0
        for f in range(len(a)):
            p, q = group[a[f]], group[b[f]]
            if min(p, q) == low and max(p, q) == high:
                total += votes[f]
        if total > 0:
            for k in range(count):
                if group[k] == high:
                    group[k] = low
    return number_sets(group)
