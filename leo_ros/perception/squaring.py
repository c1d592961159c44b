"""Finds the axes of a mostly square object: along them, its points pile up in a few planes."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from leo_ros.perception.kernels import kernel

_CLEARLY = np.array([1.35, 1.05])
"""How much better a tilt must line the points up."""
_LEVEL = 0.15
"""The share of points at one height that shows them upright, whatever else leans."""


def heading(points: np.ndarray) -> float:
    """The yaw, up to a quarter turn, at which (N, 3) points round the origin line up best."""
    best, reach = 0.0, float(np.abs(points[:, :2]).max()) * 1.5 + 1e-9
    for step, count, bins in ((3.0, 15, 64), (0.5, 6, 256)):
        yaws = best + np.radians(step) * np.arange(-count, count + 1)
        best = yaws[_alignment(points / np.float32(reach), yaws, bins).argmax()]
    return best


def upright(points: np.ndarray) -> np.ndarray:
    """Axes, as columns, in which the points stand straight: the given ones, unless they tilt."""
    sample = points[:: len(points) // 2500 + 1]
    sample = sample - sample.mean(0)
    sample /= 1.01 * np.linalg.norm(sample, axis=1).max() + 1e-9
    if np.histogram(sample[:, 2], 64, (-1, 1))[0].max() > _LEVEL * len(sample):
        return np.eye(3)

    def turned(axes: np.ndarray, about: int) -> np.ndarray:
        plane = np.roll(axes, -1 - about, axis=1)
        angle = heading((sample @ plane).astype(np.float32))
        return Rotation.from_rotvec(angle * axes[:, about]).as_matrix() @ axes

    def sharpness(axes: np.ndarray) -> np.ndarray:
        """As it is, and so blurred that the layers of quantised depth do not count as faces."""
        counts = np.array([np.histogram(x, 128, (-1, 1))[0] for x in axes.T @ sample.T], float)
        return np.square([counts, gaussian_filter1d(counts, 2.5)]).sum((1, 2))

    level = axes = turned(np.eye(3), 2)
    for about in (0, 1, 2) * 3:
        axes = turned(axes, about)
    if (sharpness(axes) < _CLEARLY * sharpness(level)).any():
        return np.eye(3)
    up = axes[:, np.abs(axes[2]).argmax()]
    return Rotation.align_vectors([up * np.sign(up[2])], [(0, 0, 1)])[0].as_matrix()


@kernel
def _alignment(points: np.ndarray, yaws: np.ndarray, bins: int) -> np.ndarray:
    scores = np.zeros(len(yaws))
    for k, yaw in enumerate(yaws):
        c, s = np.cos(yaw), np.sin(yaw)
        counts = np.zeros((2, 2 * bins + 2))
        for x, y, _ in points:
            for axis, value in enumerate((c * x + s * y, c * y - s * x)):
                at = (value + 1) * bins
                counts[axis, int(at)] += 1 - at % 1
                counts[axis, int(at) + 1] += at % 1
        scores[k] = (counts**2).sum()
    return scores
