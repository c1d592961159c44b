"""Class-agnostic instances from geometry."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from leo_ros.sensors.frame import Frame


def main_plane(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Unit normal, towards the origin, and offset of the plane that holds the most points."""
    rng = np.random.default_rng(0)
    sample = points[rng.integers(len(points), size=1500)]
    a, b, c = sample[:300].reshape(3, -1, 3)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    offsets = -(normals * a).sum(1)
    best = (np.abs(sample @ normals.T + offsets) < 0.004).sum(0).argmax()
    sign = 1 if offsets[best] > 0 else -1
    return sign * normals[best], sign * offsets[best]


def segment(frame: Frame) -> np.ndarray:
    """Instance ids of `frame.shape`; 0 is background and support."""
    ids = np.zeros(frame.shape, np.int32)
    points = frame.points
    if len(points) < 3:
        return ids
    normal, offset = main_plane(points)
    above = frame.valid & (np.nan_to_num(frame.xyz) @ normal + offset > 0.004)
    if above.any():
        cells = np.unique(np.floor(frame.xyz[above] / 0.008), axis=0, return_inverse=True)
        voxels = (cells[0] - cells[0].min(0)).astype(int).clip(0, 255)
        grid = np.zeros(voxels.max(0) + 1, bool)
        grid[tuple(voxels.T)] = True
        found = ndimage.label(grid, np.ones((3, 3, 3)))[0][tuple(voxels.T)][cells[1].ravel()]
        ids[above] = np.where(np.bincount(found)[found] > 100, found, 0)
    return ids
