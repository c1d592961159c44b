"""Motion on the floor. A pose is (x, y, heading)."""

from __future__ import annotations

import numpy as np


def advance(pose: np.ndarray, step: float, angle: float) -> np.ndarray:
    """The pose after a short arc."""
    heading = pose[2] + angle / 2
    return pose + np.array([step * np.cos(heading), step * np.sin(heading), angle])


def matrix(pose: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return np.array([[cos, -sin, 0, pose[0]], [sin, cos, 0, pose[1]], [0, 0, 1, 0], [0, 0, 0, 1]])
