"""Upright boxes round points."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

_THINNEST = 0.002


def upright_box(
    points: np.ndarray, level: np.ndarray, base: float | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centre, size (longer side, shorter side, height) and quaternion of a box.

    `level` has two horizontal directions and up as its rows. The box ignores a few outliers, and
    reaches down to the height `base`.
    """
    origin = points[0].astype(float)
    kept = levelled = (points - origin) @ level.T
    for _ in range(2):
        yaw = np.radians(cv2.minAreaRect(kept[:, :2].astype(np.float32))[2])
        turned = levelled @ _about_z(yaw)
        low, high = _limits(turned)
        inside = ((turned[:, :2] >= low[:2]) & (turned[:, :2] <= high[:2])).T
        kept = levelled[inside[0] & inside[1]]
        if len(kept) == len(levelled):
            break
    if base is not None:
        low[2] = min(base - origin @ level[2], high[2])
    centre = origin + _about_z(yaw) @ ((low + high) / 2) @ level
    size = np.maximum(high - low, _THINNEST)
    if size[1] > size[0]:
        size, yaw = size[[1, 0, 2]], yaw + np.pi / 2
    yaw = (yaw + np.pi / 2) % np.pi - np.pi / 2
    return centre, size, Rotation.from_matrix(level.T @ _about_z(yaw)).as_quat()


def _about_z(yaw: float) -> np.ndarray:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _limits(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range on each axis, without any thin tail that reaches well beyond the bulk."""
    ordered, tail = np.sort(points.T, axis=1), len(points) // 100
    limits = []
    for values in ordered:
        low, high = values[tail], values[-1 - tail]
        margin = 0.03 * (high - low)
        first, last = np.searchsorted(values, (low - margin, high + margin + 1e-9))
        limits.append((values[first], values[last - 1]))
    return np.array(limits)[:, 0], np.array(limits)[:, 1]
