"""The camera behind a depth image or an organised cloud."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import rq

from leo_ros.sensors.frame import Frame


@dataclass(frozen=True, eq=False)
class Pinhole:
    K: np.ndarray
    axes: np.ndarray
    """Rows: right, down and forward, in the frame of the points."""
    eye: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        """3x4, from a point to (column, row, 1) times its depth."""
        return self.K @ np.c_[self.axes, -self.axes @ self.eye]


def find_pinhole(frame: Frame) -> Pinhole | None:
    """The frame's camera, or None if no pinhole explains its layout, as for a lidar.

    An organised cloud may be in any axes, so its camera is fitted to the points.
    """
    if frame.K is not None:
        return Pinhole(frame.K, np.eye(3), np.zeros(3))
    if len(frame.shape) != 2 or min(frame.shape) < 8:
        return None
    picks = np.random.default_rng(0).integers(frame.shape, size=(4000, 2))
    points = frame.xyz[picks[:, 0], picks[:, 1]].astype(float)
    known = np.flatnonzero(np.isfinite(points).all(axis=1))[:300]
    if len(known) < 20:
        return None
    scale = max(frame.shape)
    pixels, points = picks[known, ::-1] / scale, np.c_[points[known], np.ones(len(known))]
    # A bare plane leaves the eye undetermined, so the origin is tried first.
    for columns in (3, 4):
        matrix = np.zeros((3, 4))
        matrix[:, :columns] = _direct_linear_transform(points[:, :columns], pixels)
        seen = points @ matrix.T
        matrix *= np.sign(np.median(seen[:, 2]))
        with np.errstate(all="ignore"):
            error = np.median(np.linalg.norm(seen[:, :2] / seen[:, 2:] - pixels, axis=1))
        if error < 0.004 and np.linalg.cond(matrix[:, :3]) < 100:
            K, axes = rq(matrix[:, :3])
            signs = np.sign(np.diag(K))
            K = K * signs / abs(K[2, 2]) * [[scale], [scale], [1]]
            return Pinhole(K, axes * signs[:, None], -np.linalg.solve(matrix[:, :3], matrix[:, 3]))
    return None


def _direct_linear_transform(points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    zero = np.zeros_like(points)
    rows = np.block(
        [[points, zero, -pixels[:, :1] * points], [zero, points, -pixels[:, 1:] * points]]
    )
    return np.linalg.eigh(rows.T @ rows)[1][:, 0].reshape(3, -1)
