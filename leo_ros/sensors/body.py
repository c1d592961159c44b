"""A robot's body as capsules, and which points of a frame lie on it."""

from __future__ import annotations

import numba
import numpy as np
from numpy.typing import ArrayLike

from leo_ros.sensors.frame import Frame


def capsules(joints: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """(N, 7) for a chain through N + 1 points: each capsule's two ends and its radius."""
    points = np.asarray(joints, float)
    return np.column_stack([points[:-1], points[1:], radii])


def moved(body: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    ends = body[:, :6].reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3]
    return np.column_stack([ends.reshape(-1, 6), body[:, 6]])


def covered(frame: Frame, body: np.ndarray) -> np.ndarray:
    """A boolean of `frame.shape`. The capsules are in the frame that its results are given in."""
    if frame.camera_to_world is not None:
        body = moved(body, np.linalg.inv(frame.camera_to_world))
    return inside(frame.xyz.reshape(-1, 3), body).reshape(frame.shape)


@numba.njit(cache=True, nogil=True)
def inside(points: np.ndarray, body: np.ndarray) -> np.ndarray:
    found = np.zeros(len(points), np.bool_)
    for k in range(len(body)):
        ax, ay, az, radius = body[k, 0], body[k, 1], body[k, 2], body[k, 6]
        dx, dy, dz = body[k, 3] - ax, body[k, 4] - ay, body[k, 5] - az
        scale = 1 / max(dx * dx + dy * dy + dz * dz, 1e-12)
        for i in range(len(points)):
            x, y, z = points[i, 0] - ax, points[i, 1] - ay, points[i, 2] - az
            t = min(max((x * dx + y * dy + z * dz) * scale, 0.0), 1.0)
            found[i] |= (x - t * dx) ** 2 + (y - t * dy) ** 2 + (z - t * dz) ** 2 < radius**2
    return found
