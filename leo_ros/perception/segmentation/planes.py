"""The large planes of a scene and the sensor's noise, from a sample of the surfels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.kernels import distance2, dot, fit_plane, kernel, number_sets, offset, unite
from leo_ros.perception.segmentation.surfels import Surfels

_SAMPLES = 2000
_MAX_PLANES = 10
_LEAST_SHARE = 0.012
_DRAWS = np.sort(np.random.default_rng(0).random(_SAMPLES))


@dataclass(frozen=True, eq=False)
class Planes:
    """Largest first."""

    equations: np.ndarray
    """(M, 4): a unit normal, of either sign, and a constant."""
    scatter: np.ndarray
    """(M,): the deviation of a plane's points from it, in units of their spacing."""
    sample: np.ndarray
    """Indices of the surfels that were drawn."""
    owner: np.ndarray
    """The plane of each of those, or -1."""
    roughness: float
    """The sensor's local noise, in units of the spacing."""
    spacing: float
    """The median spacing."""


def find_planes(surfels: Surfels) -> Planes:
    count = len(surfels.points)
    if not count:
        return Planes(np.zeros((0, 4)), np.zeros(0), np.arange(0), np.arange(0), 0.0, 1.0)
    sample = np.arange(count) if count <= _SAMPLES else (_DRAWS * count).astype(np.int64)
    points, spacing = surfels.points.take(sample, axis=0), surfels.spacing[sample]
    if surfels.camera:
        pool = surfels.points
        around = _crosses(pool, surfels.neighbours, sample, spacing)
    else:  # wide enough to span the layers that quantised depth leaves in a cloud
        pool = surfels.points[:: count // 15_000 + 1].copy()
        around = cKDTree(pool).query(points, 20)[1]
        around[around == len(pool)] = -1
    local, residual = _local_planes(pool, around)
    roughness = min(
        float(np.sort(residual / spacing)[len(sample) // (2 if surfels.camera else 4)]), 1.5
    )
    equations, scatter, owner = _extract(points, spacing, local, roughness)
    _drop_strays(points, spacing * np.float32(np.sqrt(count / len(sample))), owner)
    order = np.argsort(-np.bincount(owner + 1, minlength=len(scatter) + 1)[1:], kind="stable")
    rank = np.append(np.argsort(order), -1)
    typical = float(np.sort(spacing)[len(sample) // 2])
    return Planes(equations[order], scatter[order], sample, rank[owner], roughness, typical)


@kernel
def _crosses(
    points: np.ndarray, neighbours: np.ndarray, sample: np.ndarray, spacing: np.ndarray
) -> np.ndarray:
    """For each of the sample, surfels a few steps from it along its surface, padded with -1."""
    around = np.full((len(sample), 9), -1)
    for s in range(len(sample)):
        around[s, 0], count = sample[s], 1
        for k in range(4):
            i = sample[s]
            for step in range(4):
                last, i = i, np.int64(neighbours[i, k])
                if i < 0 or distance2(points, last, i) > (8 * spacing[s]) ** 2:
                    break
                if step % 2:
                    around[s, count] = i
                    count += 1
    return around


@kernel
def _local_planes(points: np.ndarray, around: np.ndarray) -> tuple:
    planes, residual = np.empty((len(around), 4)), np.empty(len(around))
    for s in range(len(around)):
        count = around.shape[1]
        while around[s, count - 1] < 0:
            count -= 1
        residual[s] = fit_plane(points, around[s, :count], planes, s)
    return planes, residual


@kernel
def _inliers(
    points: np.ndarray,
    spacing: np.ndarray,
    local: np.ndarray,
    free: np.ndarray,
    planes: np.ndarray,
    k: int,
    band: float,
    found: np.ndarray,
) -> int:
    count = 0
    for i in free:
        found[count] = i
        close = abs(offset(planes, k, points, i)) < band * spacing[i]
        count += close & (abs(dot(planes, k, local, i)) > 0.85)
    return count


@kernel
def _extract(points: np.ndarray, spacing: np.ndarray, local: np.ndarray, roughness: float) -> tuple:
    """Take planes one after another: the best of a few local ones, refitted until it settles."""
    planes, scatter = np.zeros((_MAX_PLANES, 4)), np.zeros(_MAX_PLANES)
    owner = np.full(len(points), -1)
    found = np.empty(len(points), np.int64)
    trial = np.empty((1, 4))
    band = 0.5 + 3 * roughness
    least = max(12, int(_LEAST_SHARE * len(points)))
    for k in range(_MAX_PLANES):
        free = np.flatnonzero(owner < 0)
        few = free[:: len(free) // 300 + 1].copy()
        best = 0
        for seed in free[len(free) // 48 :: len(free) // 24 + 1]:
            count = _inliers(points, spacing, local, few, local, seed, 2 * band, found)
            for _ in range(2):
                fit_plane(points, found[:count], trial, 0)
                count = _inliers(points, spacing, local, few, trial, 0, band, found)
            if count > best:
                best = count
                for c in range(4):
                    planes[k, c] = trial[0, c]
        width, count = band, 0
        for _ in range(5):
            count = _inliers(points, spacing, local, free, planes, k, width, found)
            fit_plane(points, found[:count], planes, k)
            error = 0.0
            for i in found[:count]:
                error += abs(offset(planes, k, points, i)) / spacing[i]
            scatter[k] = 1.25 * error / max(count, 1)
            width = min(0.05 + 3 * scatter[k], 2 * band)
        if count < least:
            return planes[:k], scatter[:k], owner
        count = _inliers(points, spacing, local, free, planes, k, max(band, 1.4 * width), found)
        for i in found[:count]:
            owner[i] = k
    return planes, scatter, owner


@kernel
def _drop_strays(points: np.ndarray, gaps: np.ndarray, owner: np.ndarray) -> None:
    """Disown small, distant clumps that lie on a plane by chance. `gaps` space the sample."""
    for k in range(owner.max() + 1):
        members = np.flatnonzero(owner == k)
        # Each member follows a leader close by, and leaders within twice that reach are joined.
        leaders, follows = np.empty(len(members), np.int64), np.empty(len(members), np.int64)
        parent = np.arange(len(members))
        count = 0
        for m in range(len(members)):
            i, leader = members[m], count - 1
            while leader >= 0:
                j = leaders[leader]
                if distance2(points, i, j) < (3 * min(gaps[i], gaps[j])) ** 2:
                    break
                leader -= 1
            if leader < 0:
                for other in range(count):
                    j = leaders[other]
                    if distance2(points, i, j) < (7 * min(gaps[i], gaps[j])) ** 2:
                        unite(parent, count, other)
                leader, leaders[count] = count, i
                count += 1
            follows[m] = leader
        clumps = number_sets(parent)
        sizes = np.zeros(len(members), np.int64)
        for m in range(len(members)):
            sizes[clumps[follows[m]]] += 1
        least = min(sizes.max(), max(sizes.max() // 6, 15))
        for m in range(len(members)):
            if sizes[clumps[follows[m]]] < least:
                owner[members[m]] = -1
