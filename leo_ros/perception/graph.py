"""Spatial relations between mapped objects, as seen from the robot."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import transform
from leo_ros.perception.scene import Scene, SceneObject

DIRECTIONS = {
    "left": np.array([0.0, 1.0]),
    "right": np.array([0.0, -1.0]),
    "front": np.array([-1.0, 0.0]),
    "behind": np.array([1.0, 0.0]),
}
"""Where each side of an object lies: its front is the side that faces the robot."""
FLAT = 0.008
"""Height in metres below which an object is a mark on its support."""
_CONTACT = 0.015


class SceneGraph:
    """Arrays are indexed like `scene.objects`, in the viewpoint's frame: x ahead, y left, z up.

    A relation is a boolean matrix whose entry [i, j] says that i stands in it to j.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.objects = scene.objects
        self.centers = self.to_view(np.reshape([item.center for item in self.objects], (-1, 3)))
        self.sizes = np.reshape([item.size for item in self.objects], (-1, 3))
        self.bottoms = self.centers[:, 2] - self.sizes[:, 2] / 2
        self.tops = self.bottoms + self.sizes[:, 2]
        self.radii = self.sizes[:, :2].sum(axis=1) / 4
        self.bulk = np.linalg.norm(self.sizes, axis=1)
        self.offsets = self.centers[:, None, :2] - self.centers[:, :2]
        self.distances = np.sqrt(self.offsets[..., 0] ** 2 + self.offsets[..., 1] ** 2)
        self._others = ~np.eye(len(self.objects), dtype=bool)

    def to_view(self, points: np.ndarray) -> np.ndarray:
        return (points - self.scene.viewpoint[:3, 3]) @ self.scene.viewpoint[:3, :3]

    def from_view(self, points: np.ndarray) -> np.ndarray:
        return transform(self.scene.viewpoint, points)

    def points(self, index: int) -> np.ndarray:
        return self.to_view(self.objects[index].points)

    def yaw(self, index: int) -> float:
        """Heading of the box's longer side."""
        axis = Rotation.from_quat(self.objects[index].orientation).as_matrix()[:, 0]
        x, y, _ = axis @ self.scene.viewpoint[:3, :3]
        return float(np.arctan2(y, x))

    @cached_property
    def held(self) -> np.ndarray:
        """i is in or on j, directly or in a stack."""
        over = self._others & (self.distances < self.bulk / 2)
        view = np.array(self.scene.viewpoint, float, order="C")
        for j in np.flatnonzero(over.any(axis=0)).tolist():
            points = np.array(self.objects[j].points, np.float32, order="C")
            _keep_covered(over, j, points, view, self.centers)
        rise = self.bottoms[:, None] - self.tops
        higher = self.centers[:, None, 2] > self.centers[:, 2]
        reach = np.minimum(_CONTACT, self.sizes[:, 2] / 2)
        on = (over | over.T) & higher & (rise > -reach) & (rise < 2 * _CONTACT)
        smaller = self.radii[:, None] < self.radii
        not_below = self.bottoms[:, None] > self.bottoms - _CONTACT
        # A mark is never in anything, and a thing on the floor under a table is not in the table.
        under = (self.tops[:, None] < self.centers[:, 2]) & (self.sizes[:, 2] > 0.5)
        solid = self.sizes[:, None, 2] > FLAT
        held = on | (over & smaller & not_below & (rise <= 0) & ~under & solid)
        stacked = held.astype(np.float32)
        return self._others & (held | (over & (stacked @ stacked > 0)))

    @cached_property
    def inside(self) -> np.ndarray:
        """The part of `held` where i sinks below j's top."""
        depth = self.tops - self.bottoms[:, None]
        return self.held & (depth > np.maximum(FLAT, 0.3 * self.sizes[:, 2]))

    @cached_property
    def gaps(self) -> np.ndarray:
        """Free space between two objects, in metres along the ground."""
        return np.where(self._others, self.distances - self.radii[:, None] - self.radii, np.inf)

    @cached_property
    def near(self) -> np.ndarray:
        reach = np.clip(self.radii[:, None] + self.radii, 0.1, 0.7)
        return (self.gaps < reach) & ~self.held & ~self.held.T

    def toward(self, side: str) -> np.ndarray:
        """i lies on that side of j, by more than a sliver."""
        margin = np.minimum(self.radii[:, None], self.radii) / 2
        return (self.offsets @ DIRECTIONS[side] > margin) & ~self.held & ~self.held.T

    def between(self, first: int, second: int) -> np.ndarray:
        span = self.offsets[second, first]
        length = max(float(span @ span), 1e-9)
        along = self.offsets[:, first] @ span / length
        across = self.offsets[:, first] @ np.array([-span[1], span[0]]) / length
        return (along > 0.1) & (along < 0.9) & (np.abs(across) < 0.3)

    def relation(self, i: int, j: int) -> str:
        """The one relation that best places i with respect to j."""
        if self.held[i, j]:
            return "in" if self.inside[i, j] else "on"
        if self.held[j, i]:
            return "around" if self.inside[j, i] else "under"
        return max(DIRECTIONS, key=lambda side: float(self.offsets[i, j] @ DIRECTIONS[side]))

    def landmark(self, index: int) -> int | None:
        """The object to name when saying where this one is: what holds it, else its neighbour."""
        if self.held[index].any():
            return int(np.where(self.held[index], self.bottoms, -np.inf).argmax())
        gaps = np.where(self.held[:, index], np.inf, self.gaps[index])
        return int(gaps.argmin()) if np.isfinite(gaps).any() else None

    def edges(self) -> list[tuple[int, str, int]]:
        """(id, relation, id) for every object that has a landmark."""
        pairs = ((i, self.landmark(i)) for i in range(len(self.objects)))
        return [
            (self.objects[i].id, self.relation(i, j), self.objects[j].id)
            for i, j in pairs
            if j is not None
        ]


def specimen() -> Scene:
    """One box in another. A question about them runs each kernel that answering needs."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    center, upright = np.array([1.0, 0, 0]), np.array([0.0, 0, 0, 1])
    boxes = (
        SceneObject(id, center, np.full(3, edge), upright, center + edge * corners)
        for id, edge in ((1, 0.2), (2, 0.1))
    )
    return Scene(tuple(boxes))


@njit(cache=True, nogil=True)
def _keep_covered(
    over: np.ndarray, j: int, points: np.ndarray, view: np.ndarray, centers: np.ndarray
) -> None:
    """Keeps in column j the centres within the convex outline of its points, seen from above."""
    flat = np.zeros((len(points), 2))
    for i in range(len(points)):
        for k in range(3):
            flat[i, 0] += (points[i, k] - view[k, 3]) * view[k, 0]
            flat[i, 1] += (points[i, k] - view[k, 3]) * view[k, 1]
    for i in range(len(over)):
        over[i, j] = over[i, j] and surround(flat, centers[i, 0], centers[i, 1])


@njit(cache=True, nogil=True)
def surround(points: np.ndarray, x: float, y: float) -> bool:
    """Whether the directions from a spot to the points span half a turn."""
    right = left = 0j
    for i in range(len(points)):
        way = complex(points[i, 0] - x, points[i, 1] - y)
        if i == 0:
            right = left = way
        past_right, before_left = way * right.conjugate(), left * way.conjugate()
        if past_right.imag == 0 == before_left.imag:
            if past_right.real <= 0:
                return True
        elif past_right.imag <= 0 and before_left.imag <= 0:
            return True
        elif past_right.imag < 0:
            right = way
        elif before_left.imag < 0:
            left = way
    return False
