"""Where a robot can drive, from depth. Frames need a pose, in a frame whose floor is near z = 0."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.kernels import kernel
from leo_ros.perception.oriented import transform
from leo_ros.sensors.frame import Frame

CELL = 0.05
UNKNOWN, FREE, BLOCKED = 0, 1, 2
"""A cell above BLOCKED also gives the height of its obstacle, in cells."""
RANGE = 4.0
TALLEST = 1.5
"""What is higher over the floor than this is driven under."""
MAX_SIDE = 400.0
_RAYS = 20_000
_BLIND = 0.6
"""A camera cannot see the floor at its own feet. So near, a ray above it must do."""
_TILE = 64
_PERIOD = 0.1


@dataclass(frozen=True, eq=False)
class Floor:
    """A snapshot. `cells` is indexed by x and y, and its first cell has its corner at `origin`."""

    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def index(self, spots: np.ndarray) -> np.ndarray:
        """The cells of (..., 2) spots; the nearest one for a spot beyond the map."""
        index = np.floor((spots - self.origin) / CELL).astype(int)
        return index.clip(0, np.array(self.cells.shape) - 1)

    def spots(self, index: np.ndarray) -> np.ndarray:
        return self.origin + (index + 0.5) * CELL

    def obstacles(self, spot: np.ndarray, reach: float) -> np.ndarray:
        """The middles of the blocked cells in a square round a spot."""
        low, high = self.index(spot - reach), self.index(spot + reach) + 1
        return self.spots(low + np.argwhere(self.cells[low[0] : high[0], low[1] : high[1]] > FREE))


class Occupancy:
    """An obstacle stays until a ray passes through it. A drop-off is an obstacle of no height."""

    def __init__(self, floor: Floor | None = None, frame_id: str = "") -> None:
        floor = floor or Floor()
        self._cells, self._corner = floor.cells.copy(), np.round(floor.origin / CELL).astype(int)
        self._level, self._frame_id = 0.0, frame_id
        self._stamp: float | None = None

    def floor(self, copy: bool = True) -> Floor:
        """Without `copy` it holds only until the next update."""
        return Floor(self._cells.copy() if copy else self._cells, self._corner * CELL)

    def check(self, frame: Frame) -> None:
        """Raises the InputError that `follow` would, and changes nothing."""
        if frame.camera_to_world is not None and not self._is_foreign(frame):
            self._growth(frame.camera_to_world[:2, 3])

    def follow(self, frame: Frame, ignore: np.ndarray | None = None) -> None:
        """As `update`, for any stream: ten frames a second are used, if they have a pose."""
        stamp, last = frame.stamp, self._stamp
        recent = stamp is not None and last is not None and 0 <= stamp - last < _PERIOD
        if frame.camera_to_world is not None and not recent:
            self.update(frame, ignore)
            self._stamp = stamp

    def update(self, frame: Frame, ignore: np.ndarray | None = None) -> None:
        """`ignore` marks the robot's own body. A frame with another `frame_id` starts afresh."""
        pose = frame.camera_to_world
        if pose is None:
            raise InputError("an occupancy map needs the sensor's pose")
        points = transform(pose, frame.sample(_RAYS, ignore))
        if self._is_foreign(frame):
            self._cells, self._level = Floor().cells, 0.0
        self._frame_id = frame.frame_id
        self._cover(pose[:2, 3])
        near = np.linalg.norm(points[:, :2] - pose[:2, 3], axis=1) < RANGE / 2
        low = points[near & (np.abs(points[:, 2] + 0.04) < 0.08), 2]
        if len(low) > 0.1 * len(points):  # Odometry's origin may be at the axle's height.
            self._level += 0.5 * (float(np.median(low)) - self._level)
        origin = np.array([*self._corner * CELL, self._level])
        _trace(self._cells, pose[:3, 3] - origin, points - origin)

    def _is_foreign(self, frame: Frame) -> bool:
        return bool(frame.frame_id and self._frame_id and frame.frame_id != self._frame_id)

    def _cover(self, spot: np.ndarray) -> None:
        padding, corner = self._growth(spot)
        if padding.any():
            self._cells, self._corner = np.pad(self._cells, padding), corner

    def _growth(self, spot: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cells to add on each side, for all that is seen from a spot, and the new corner."""
        reach = np.array([[-1], [1]]) * (RANGE + 0.5)
        low, high = np.floor((spot + reach) / CELL / _TILE).astype(int) * _TILE + [[0], [_TILE]]
        corner = self._corner if self._cells.size else low
        before, after = (corner - low).clip(0), (high - corner - self._cells.shape).clip(0)
        if (before + after + self._cells.shape).max() * CELL > MAX_SIDE:
            raise InputError(f"the occupancy map would be over {MAX_SIDE:g} m across")
        return np.column_stack([before, after]), corner - before


@kernel
def _trace(cells: np.ndarray, eye: np.ndarray, points: np.ndarray) -> None:
    """Coordinates start at the corner of `cells`, on the floor."""
    hits, count = np.empty((len(points), 3), np.int64), 0
    for i in range(len(points)):
        dx, dy, dz = points[i, 0] - eye[0], points[i, 1] - eye[1], points[i, 2] - eye[2]
        length, height = max(np.hypot(dx, dy), 1e-6), points[i, 2]
        slack = 0.04 + 0.015 * min(length, RANGE)
        drop = height < -slack - 0.03 and eye[2] > 0
        # A ray to a drop-off ends where the floor should have been.
        end = length * eye[2] / -dz if drop else length
        dx, dy, dz = dx / length, dy / length, dz / length
        blocked = drop or slack < height < TALLEST
        on_floor = not blocked and height < TALLEST
        for step in range(int(min(end - (0 if on_floor else 1.5 * CELL), RANGE) / CELL) + 1):
            away = step * CELL
            z = eye[2] + away * dz
            x, y = int((eye[0] + away * dx) / CELL), int((eye[1] + away * dy) / CELL)
            if cells[x, y] == UNKNOWN:
                if z < 0.3 or (away < _BLIND and dz < 0):
                    cells[x, y] = FREE
            elif cells[x, y] > BLOCKED and 0 < cells[x, y] - BLOCKED - z / CELL < 0.6:
                cells[x, y] = FREE  # The ray passes just under where its top was.
        if end < RANGE and (blocked or on_floor):
            x, y = int((eye[0] + end * dx) / CELL), int((eye[1] + end * dy) / CELL)
            if blocked:
                hits[count] = x, y, BLOCKED + (0 if drop else max(int(height / CELL), 1))
                count += 1
            elif cells[x, y] <= BLOCKED:
                cells[x, y] = FREE
    for x, y, value in hits[:count]:
        cells[x, y] = max(cells[x, y], value)
