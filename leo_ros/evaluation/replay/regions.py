"""Where a task expects something: a ball or a box, or on the floor a circle or a rectangle."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.perception.oriented import EDGES, Box
from leo_ros.schema import Between
from leo_ros.sensors.checks import MAX_COORDINATE

Coordinate = Annotated[float, Between(-MAX_COORDINATE, MAX_COORDINATE)]
Length = Annotated[float, Between(1e-4, MAX_COORDINATE)]


@dataclass(frozen=True)
class Region:
    center: tuple[Coordinate, ...]
    """x y z, or x y for any height."""
    radius: Length | None = None
    size: tuple[Length, ...] = ()
    orientation: tuple[float, ...] = (0.0, 0.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        if len(self.center) not in (2, 3):
            raise InputError(f"'center' takes [x, y, z] or [x, y], not {len(self.center)} numbers.")
        if (self.radius is None) != bool(self.size):
            raise InputError("a region needs either 'radius' or 'size'.")
        if self.size and len(self.size) != len(self.center):
            raise InputError(f"'size' takes {len(self.center)} numbers, as 'center' has.")
        if len(self.orientation) != 4 or abs(np.linalg.norm(self.orientation) - 1) > 0.02:
            raise InputError("'orientation' takes a unit quaternion, [x, y, z, w].")

    def __str__(self) -> str:
        if self.radius:
            return f"within {self.radius:g} m of {spot(self.center)}"
        return (
            f"in the {' x '.join(f'{edge:g}' for edge in self.size)} m box at {spot(self.center)}"
        )

    @property
    def box(self) -> Box:
        """A flat one lies at z = 0."""
        size = self.size or (2 * (self.radius or 0),) * len(self.center)
        axes = Rotation.from_quat(self.orientation).as_matrix()
        return Box(np.array([*self.center, 0][:3]), axes, np.array([*size, 0][:3]))

    def miss(self, point: np.ndarray) -> float:
        """Metres by which a point lies outside; 0 inside. Of x y alone, the height is left out."""
        box, used = self.box, min(len(point), len(self.center))
        point = np.r_[point[:used], box.center[used:]]
        if self.radius:
            return max(float(np.linalg.norm(point - box.center)) - self.radius, 0.0)
        beyond = (np.abs(box.local(point)) - box.size / 2).clip(0)
        return float(np.linalg.norm(beyond[: len(self.center)]))

    def outline(self) -> np.ndarray:
        """(N, 2, 3): the ends of lines that draw it."""
        if not self.radius:
            return self.box.corners[EDGES]
        angles = np.linspace(0, 2 * np.pi, 33)
        ring = self.radius * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        turns = range(3 if len(self.center) == 3 else 1)
        return np.concatenate([path(self.box.center + np.roll(ring, n, axis=1)) for n in turns])


def path(points: np.ndarray) -> np.ndarray:
    """Lines, as of `Region.outline`, from each point to the next."""
    return np.stack([points[:-1], points[1:]], axis=1)


def rounded(values: Iterable[float], digits: int = 3) -> list[float]:
    return [round(float(value), digits) + 0.0 for value in values]


def spot(point: Iterable[float]) -> str:
    return str(rounded(point))
