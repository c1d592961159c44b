"""Poses and oriented boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.transform import Rotation

_FACE = ((-1, -1), (1, -1), (1, 1), (-1, 1))
CORNERS = np.array([(x, y, z) for z in (-1, 1) for x, y in _FACE]) / 2
"""Corners 0 to 3 circle one face, and i + 4 lies across from i, as in ShapeLLM."""
EDGES = np.array(
    [edge for i in range(4) for edge in ((i, (i + 1) % 4), (i, i + 4), (i + 4, (i + 1) % 4 + 4))]
)


@dataclass(frozen=True, eq=False)
class Pose:
    position: np.ndarray
    orientation: np.ndarray
    """Quaternion, x y z w."""

    def backed_off(self, distance: float) -> Pose:
        """The same pose, withdrawn along the tool's axis."""
        axis = Rotation.from_quat(self.orientation).apply([0, 0, 1])
        return Pose(self.position - distance * axis, self.orientation)


@dataclass(frozen=True, eq=False)
class Box:
    center: np.ndarray
    axes: np.ndarray
    """A rotation, whose columns are the directions of the edges."""
    size: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, axes: np.ndarray) -> Box:
        """The tightest box with these axes."""
        local = points @ axes
        return cls(axes @ (local.min(0) + local.max(0)) / 2, axes, np.ptp(local, axis=0))

    @classmethod
    def from_corners(cls, corners: np.ndarray) -> Box:
        """The box nearest to (8, 3) corners in the order of `CORNERS`, of either handedness."""
        center = corners.mean(0)
        edges = (corners - center).T @ CORNERS / 2
        left, _, right = np.linalg.svd(edges)
        axes = left @ right
        axes[:, 2] *= np.sign(np.linalg.det(axes))
        return cls(center, axes, np.abs((edges * axes).sum(0)))

    @property
    def corners(self) -> np.ndarray:
        return self.center + CORNERS * self.size @ self.axes.T

    @property
    def pose(self) -> Pose:
        return Pose(self.center, Rotation.from_matrix(self.axes).as_quat())

    def local(self, points: np.ndarray) -> np.ndarray:
        """Coordinates along the axes, from the centre."""
        return (points - self.center) @ self.axes

    def contains(self, points: np.ndarray, margin: float | np.ndarray = 0.0) -> np.ndarray:
        return (np.abs(self.local(points)) <= self.size / 2 + margin).all(-1)

    def moved(self, motion: np.ndarray) -> Box:
        """After a rigid 4x4 motion."""
        return Box(transform(motion, self.center), motion[:3, :3] @ self.axes, self.size)


def transform(motion: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ motion[:3, :3].T + motion[:3, 3]


def rigid(rotation: np.ndarray, offset: np.ndarray | float = 0.0) -> np.ndarray:
    motion = np.eye(4)
    motion[:3, :3], motion[:3, 3] = rotation, offset
    return motion


def iou(first: np.ndarray, second: np.ndarray) -> float:
    """Exact intersection over union of two boxes, each given by (8, 3) corners."""
    a, b = Box.from_corners(first), Box.from_corners(second)
    shared = np.concatenate([_clipped_edges(a, b), _clipped_edges(b, a)])
    try:
        volume = ConvexHull(shared).volume if len(shared) > 3 else 0.0
    except QhullError:  # They only touch.
        return 0.0
    return float(volume and volume / (a.size.prod() + b.size.prod() - volume))


def _clipped_edges(box: Box, within: Box) -> np.ndarray:
    """The ends of those stretches of `box`'s edges that lie `within` the other."""
    start, end = box.corners[EDGES.T]
    origin, step = within.local(start), (end - start) @ within.axes
    step[step == 0] = 1e-30
    reach = within.size / 2 * (1 + 1e-9)
    times = np.sort([(-reach - origin) / step, (reach - origin) / step], axis=0)
    enter, leave = times[0].max(1).clip(0), times[1].min(1).clip(None, 1)
    inside = enter <= leave
    return np.concatenate([(start + t[:, None] * (end - start))[inside] for t in (enter, leave)])
