"""One large plane of the scene."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np


def level_axes(up: np.ndarray) -> np.ndarray:
    """A rotation whose rows are two horizontal directions and `up`."""
    x, y, z = up.tolist()
    first = np.array([1 - x * x, -x * y, -x * z] if abs(x) < 0.9 else [-x * y, 1 - y * y, -y * z])
    a, b, c = (first / np.sqrt(first @ first)).tolist()
    return np.array([[a, b, c], [y * c - z * b, z * a - x * c, x * b - y * a], [x, y, z]])


@dataclass(eq=False)
class Surface:
    """A plane whose normal points to its open side, with the samples that lie on it."""

    equation: np.ndarray
    points: np.ndarray
    spacing: float
    scatter: float
    share: float
    """Of all the samples."""
    area: float
    """Square metres seen, at least."""

    @property
    def normal(self) -> np.ndarray:
        return self.equation[:3]

    @cached_property
    def axes(self) -> np.ndarray:
        """(3, 2): two directions in the plane."""
        return level_axes(self.normal)[:2].T

    @cached_property
    def outline(self) -> np.ndarray:
        return cv2.convexHull((self.points @ self.axes).astype(np.float32))[:, 0]

    @cached_property
    def sides(self) -> list[float]:
        """Shorter and longer side of the rectangle round it."""
        return sorted(cv2.minAreaRect(self.outline)[1])

    @property
    def breadth(self) -> float:
        """The spread of the middle half of its points, across its length."""
        flat = self.points @ self.axes
        across = np.sort(flat @ np.linalg.eigh(np.cov(flat.T))[1][:, 0])
        return float(across[3 * len(across) // 4] - across[len(across) // 4])

    def heights(self, points: np.ndarray) -> np.ndarray:
        return points @ self.normal + self.equation[3]

    def covers(self, points: np.ndarray, margin: float = 0.0) -> np.ndarray:
        """Whether each point is over or under the outline, grown by `margin`."""
        edges = np.roll(self.outline, -1, axis=0) - self.outline
        outward = edges[:, ::-1] * (1, -1) / (np.hypot(*edges.T)[:, None] + 1e-9)
        limits = (outward * self.outline).sum(axis=1) + margin
        return (points @ (self.axes @ outward.T) <= limits).all(axis=1)

    def load(self, points: np.ndarray, side: int = 1) -> int:
        """How many of the points stand on it, or with `side` -1 hang under it."""
        heights = side * self.heights(points)
        near = (heights > 0.005 + 4 * self.scatter * self.spacing) & (heights < 0.4)
        return int(self.covers(points[near], -0.02).sum())
