"""Voxel hashing in one pass over the points."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import kernel


def coarsen(
    points: np.ndarray, size: float, most: int, growth: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """As `voxelize`, and the size. That grows by `growth` or more until `most` voxels will do."""
    owner, first = voxelize(points, size)
    while len(first) > most:
        size *= max(growth, np.sqrt(len(first) / most))
        owner, first = voxelize(points, size)
    return owner, first, size


@kernel
def voxelize(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Each point's voxel, numbered in order of appearance, and each voxel's first point."""
    capacity = 16
    while capacity < 1.5 * len(points):
        capacity *= 2
    table = np.full(capacity, -1, np.int32)
    owner = np.empty(len(points), np.int32)
    first, keys = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    count = 0
    for i in range(len(points)):
        key = 0
        for c in range(3):
            key = (key << 21) | (int(np.floor(points[i, c] / size)) & 0x1FFFFF)
        slot = ((key ^ (key >> 29)) * 0x2545F4914F6CDD1D >> 32) & (capacity - 1)
        while table[slot] >= 0 and keys[table[slot]] != key:
            slot = (slot + 1) & (capacity - 1)
        if table[slot] < 0:
            table[slot], keys[count], first[count] = count, key, i
            count += 1
        owner[i] = table[slot]
    return owner, first[:count]
