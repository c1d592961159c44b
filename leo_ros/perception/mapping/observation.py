"""The instances of one frame, as points in the map's frame."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.kernels import kernel
from leo_ros.perception.mapping.sight import FREE, Sight
from leo_ros.perception.segmentation import Segmentation
from leo_ros.sensors.frame import Frame

MAX_POINTS = 1024
MAX_INSTANCES = 2000


@dataclass(eq=False)
class Blob:
    """Points of one object, with their colours if the sensor has any."""

    points: np.ndarray
    colors: np.ndarray | None

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, 3): the least and the greatest coordinates."""
        columns = np.ascontiguousarray(self.points.T)
        return np.array([columns.min(axis=1), columns.max(axis=1)], float)

    @cached_property
    def centre(self) -> np.ndarray:
        return (self.bounds[0] + self.bounds[1]) / 2

    @cached_property
    def span(self) -> float:
        return float(np.linalg.norm(self.bounds[1] - self.bounds[0]))

    @cached_property
    def paint(self) -> np.ndarray:
        """The mean colour as three shares that sum to 1, and a logarithm of its brightness."""
        mean = np.full(3, 15.0) + (0 if self.colors is None else self.colors.mean(axis=0))
        return np.append(mean / mean.sum(), 0.2 * np.log(mean.sum()))

    def unlike(self, other: Blob) -> float:
        """A difference in colour: under 0.1 for one paint in two lights, over 0.2 for two."""
        if self.colors is None or other.colors is None:
            return 0.0
        return float(np.abs(self.paint - other.paint).sum())

    def select(self, rows: np.ndarray | slice) -> Blob:
        return Blob(self.points[rows], None if self.colors is None else self.colors[rows])


@dataclass(eq=False)
class Observation:
    instance: int
    blob: Blob
    pixels: int
    window: np.ndarray
    """Top, left, bottom and right of its pixels, inclusive."""


class Capture:
    """A segmented frame, as the map needs it."""

    def __init__(self, frame: Frame, found: Segmentation) -> None:
        self.frame, self.found, self.sight = frame, found, Sight(frame, found)
        self.count = int(found.ids.max())
        if self.count > MAX_INSTANCES:
            raise InputError(f"the frame has {self.count} instances; the limit is {MAX_INSTANCES}")
        self.level = found.structure.level if frame.camera_to_world is None else np.eye(3)
        """Rows: two horizontal directions and up, in the map's frame."""
        grid = found.ids.reshape(len(found.ids), -1)
        sizes, windows, starts, index = _gather(grid, self.count, MAX_POINTS)
        points = self._points(index) @ self.sight.pose[:3, :3].T + self.sight.pose[:3, 3]
        colors = None if frame.rgb is None else frame.rgb.reshape(-1, 3).take(index, axis=0)
        everything = Blob(points.astype(np.float32), colors)
        self.observations = []
        for k in np.flatnonzero(sizes).tolist():
            blob = everything.select(slice(starts[k], starts[k + 1]))
            core = _core(blob.points)
            blob = blob if core.all() else blob.select(core)
            self.observations.append(Observation(k, blob, int(sizes[k]), windows[k]))

    def _points(self, index: np.ndarray) -> np.ndarray:
        frame = self.frame
        if frame.depth is None or frame.K is None:
            return frame.xyz.reshape(-1, 3).take(index, axis=0)
        rows, columns = np.divmod(index, frame.depth.shape[1])
        depth = frame.depth.take(index)
        return np.column_stack([columns * depth, rows * depth, depth]) @ np.linalg.inv(frame.K).T

    def base(self, seen: Observation) -> float | None:
        """The height of what an object stands on, or None if there is open space under it."""
        points = seen.blob.points @ self.level.T
        middle, low = points.mean(axis=0), points[:, 2].min()
        reach = 0.6 * float(np.ptp(points[:, :2], axis=0).max()) + 0.01
        local = (middle @ self.level - self.sight.pose[:3, 3]) @ self.sight.pose[:3, :3]
        drops = [float(support.heights(local)) for support in self.found.structure.supports]
        rests = [middle[2] - drop for drop in drops if drop > -0.01]
        if rests and low - max(rests) < 0.008:
            return max(rests)
        for other in self.observations:
            close = np.linalg.norm(other.blob.centre - seen.blob.centre) < other.blob.span + reach
            if other is not seen and close:
                below = other.blob.points @ self.level.T
                around = np.hypot(*(below[:, :2] - middle[:2]).T) < 1.5 * reach
                if around.sum() > 5 and _surrounds(below[:, :2], middle[:2]):
                    top = np.percentile(below[around, 2], 85)
                    floor = below[around, 2].min()
                    if floor < low + 0.005:
                        rests.append(top if top < low + 0.005 else floor)
        if not rests or low - max(rests) > 8 * reach:
            return None
        probes = np.linspace([*middle[:2], max(rests)], [*middle[:2], low], 8) @ self.level
        if self.sight.blind:
            return max(rests) if low - max(rests) < 3 * reach else None
        return None if (self.sight.judge(probes).state == FREE).sum() > 2 else max(rests)


def _surrounds(points: np.ndarray, spot: np.ndarray) -> bool:
    """Whether a spot on the plane lies among the points, instead of beside them."""
    angles = np.sort(np.arctan2(*(points - spot).T))
    return bool(np.diff(angles, append=angles[0] + 2 * np.pi).max() < np.pi)


@kernel
def _gather(ids: np.ndarray, count: int, limit: int) -> tuple:
    """Each instance's size and window, and the flat indices of at most `limit` of its pixels."""
    sizes, windows = np.zeros(count + 1, np.int64), np.zeros((count + 1, 4), np.int64)
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            k = ids[y, x]
            if k:
                if sizes[k] == 0:
                    windows[k, 0], windows[k, 1] = y, x
                windows[k, 1], windows[k, 2] = min(windows[k, 1], x), y
                windows[k, 3] = max(windows[k, 3], x)
                sizes[k] += 1
    starts = np.zeros(count + 2, np.int64)
    for k in range(count + 1):
        starts[k + 1] = starts[k] + min(sizes[k], limit)
    index, filled, credit = np.empty(starts[-1], np.int64), starts.copy(), np.zeros_like(sizes)
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            k = ids[y, x]
            if k:
                credit[k] += min(sizes[k], limit)
                if credit[k] >= sizes[k]:
                    credit[k] -= sizes[k]
                    index[filled[k]] = y * ids.shape[1] + x
                    filled[k] += 1
    return sizes, windows, starts, index


@kernel
def _core(points: np.ndarray) -> np.ndarray:
    """The points that are not strays, such as background caught at the edge of a mask."""
    keep = np.ones(len(points), np.bool_)
    distance = np.zeros(len(points))
    for _ in range(3):
        distance[:] = 0
        for c in range(3):
            total = 0.0
            for i in range(len(points)):
                total += points[i, c] * keep[i]
            mean = total / keep.sum()
            for i in range(len(points)):
                distance[i] += (points[i, c] - mean) ** 2
        limit = 3.2**2 * (distance * keep).sum() / keep.sum() + 1e-4
        keep = distance < limit
    return keep
