"""Pictures of unorganised points."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.kernels import kernel


def splat(
    points: np.ndarray, forward: np.ndarray, up: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """An orthographic picture that frames `points`: the index seen at each pixel, or -1."""
    right = np.cross(forward, up)
    if np.linalg.norm(right) < 1e-6:
        right = np.cross(forward, np.roll(up, 1))
    axes = np.stack([np.cross(forward, right), right, forward])
    seen = points @ (axes / np.linalg.norm(axes, axis=1, keepdims=True)).T
    sample = seen[:: len(seen) // 50_000 + 1]
    low, high = np.percentile(sample[:, :2], (0.2, 99.8), axis=0)
    scale = 0.88 * float(np.min(np.array(shape) / np.maximum(high - low, 1e-6)))
    pixels = (seen[:, :2] - (low + high) / 2) * scale + np.array(shape) / 2
    gaps, _ = cKDTree(sample).query(sample[:: len(sample) // 200 + 1], k=4)
    radius = int(np.clip(np.ceil(0.6 * np.median(gaps[:, -1]) * scale), 1, min(shape) // 16))
    return paint(pixels.clip(-1e6, 1e6).astype(np.int32), seen[:, 2].copy(), radius, *shape)


@kernel
def paint(
    pixels: np.ndarray, depth: np.ndarray, radius: int, height: int, width: int
) -> np.ndarray:
    index = np.full((height, width), -1, np.int32)
    nearest = np.full((height, width), np.inf)
    for i in range(len(pixels)):
        row, column = pixels[i]
        for y in range(max(row - radius, 0), min(row + radius + 1, height)):
            for x in range(max(column - radius, 0), min(column + radius + 1, width)):
                if depth[i] < nearest[y, x]:
                    nearest[y, x], index[y, x] = depth[i], i
    return index
