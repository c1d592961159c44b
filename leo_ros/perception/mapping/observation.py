"""The instances of one frame, as points in the map's frame."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.graph import surround
from leo_ros.perception.kernels import kernel
from leo_ros.perception.mapping.renders import Studio, spread_colors
from leo_ros.perception.mapping.sight import FREE, Sight
from leo_ros.perception.oriented import transform
from leo_ros.perception.segmentation import Segmentation
from leo_ros.perception.segmentation.rooms import RIDER
from leo_ros.sensors.frame import Frame

MAX_POINTS = 1024
MAX_INSTANCES = 2000


@dataclass(eq=False)
class Blob:
    """Points of one object, with their colours if the sensor has any."""

    points: np.ndarray
    colors: np.ndarray | None

    def __post_init__(self) -> None:
        colors = np.zeros((1, 3), np.uint8) if self.colors is None else self.colors
        self.bounds, paint = _describe(self.points, colors)
        """(2, 3): the least and the greatest coordinates."""
        self._paint = paint.tolist()
        self.centre = (self.bounds[0] + self.bounds[1]) / 2
        self.span = math.dist(*self.bounds.tolist())

    def unlike(self, other: Blob) -> float:
        """A difference in colour: under 0.1 for one paint in two lights, over 0.2 for two."""
        if self.colors is None or other.colors is None:
            return 0.0
        return sum(abs(a - b) for a, b in zip(self._paint, other._paint, strict=True))

    def select(self, rows: np.ndarray) -> Blob:
        colors = None if self.colors is None else self.colors.take(rows, axis=0)
        return Blob(self.points.take(rows, axis=0), colors)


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
        points = transform(self.sight.pose, self._points(index))
        colors = None if frame.rgb is None else frame.rgb.reshape(-1, 3).take(index, axis=0)
        points = points.astype(np.float32)
        self.roaming = bool(found.room and found.camera and frame.camera_to_world is not None)
        """Whether it is from a posed camera in a room."""
        self.observations = []
        for k in np.flatnonzero(sizes).tolist():
            rows = starts[k] + np.flatnonzero(_core(points[starts[k] : starts[k + 1]]))
            blob = Blob(points.take(rows, 0), None if colors is None else colors.take(rows, 0))
            self.observations.append(Observation(k, blob, int(sizes[k]), windows[k]))

    def _points(self, index: np.ndarray) -> np.ndarray:
        frame = self.frame
        if frame.depth is None or frame.K is None:
            return frame.xyz.reshape(-1, 3).take(index, axis=0)
        rows, columns = np.divmod(index, frame.depth.shape[1])
        depth = frame.depth.take(index)
        return np.column_stack([columns * depth, rows * depth, depth]) @ np.linalg.inv(frame.K).T

    def unite(self, parts: list[Observation]) -> Observation:
        """One observation of several parts of an image, whose pixels all go to the first."""
        if len(parts) == 1:
            return parts[0]
        for part in parts[1:]:
            top, left, bottom, right = part.window.tolist()
            ids = self.found.ids[top : bottom + 1, left : right + 1]
            ids[ids == part.instance] = parts[0].instance
        windows = np.array([part.window for part in parts])
        window = np.append(windows[:, :2].min(axis=0), windows[:, 2:].max(axis=0))
        blob = Blob(np.concatenate([part.blob.points for part in parts]), None)
        return Observation(parts[0].instance, blob, sum(part.pixels for part in parts), window)

    def isolate(self, seen: Observation) -> np.ndarray:
        """A room's image without the other furniture, which would be named in this one's place."""
        rgb, ids, room = self.frame.rgb, self.found.ids, self.found.room
        assert rgb is not None and room is not None
        if room.kinds[seen.instance] == RIDER:
            return rgb
        others = ((ids > 0) & (ids != seen.instance)).astype(np.uint8)
        others = (cv2.dilate(others, np.ones((5, 5))) > 0) & (ids != seen.instance)
        others[[0, -1]] = others[:, [0, -1]] = True  # a crop repeats the image's border
        others |= cv2.inRange(rgb, (0, 0, 0), (0, 0, 0)) > 0  # a cloud's holes have no colour
        bare = spread_colors(rgb[::4, ::4], (~others & (ids == 0))[::4, ::4])
        bare = cv2.resize(bare.astype(np.uint8), ids.shape[::-1])
        return cv2.copyTo(bare, others.astype(np.uint8), rgb.copy())

    @cached_property
    def studio(self) -> Studio:
        """For a scan of a room, whose z is up."""
        frame, room, pose = self.frame, self.found.room, self.sight.pose.astype(np.float32)
        assert room is not None and frame.rgb is not None
        points = transform(pose, frame.xyz.reshape(-1, 3))
        return Studio(points, frame.rgb.reshape(-1, 3), room.ids.ravel(), room.floor)

    @cached_property
    def _levelled(self) -> tuple[dict[Observation, np.ndarray], np.ndarray]:
        """Each observation's points with z up, and the bounds of each."""
        level = self.level.T.astype(np.float32)
        blobs = {seen: Blob(seen.blob.points @ level, None) for seen in self.observations}
        bounds = np.array([blob.bounds for blob in blobs.values()])
        return {seen: blob.points for seen, blob in blobs.items()}, bounds

    def base(self, seen: Observation) -> float | None:
        """The height of what an object stands on, or None if there is open space under it."""
        if (room := self.found.room) is not None:
            low = float((seen.blob.points @ self.level[2]).min())
            return room.floor if low < room.floor + 0.2 else None
        points, bounds = self._levelled
        low, high = bounds[self.observations.index(seen)]
        middle, foot, reach = (low + high) / 2, low[2], 0.6 * (high - low)[:2].max() + 0.01
        local = (middle @ self.level - self.sight.pose[:3, 3]) @ self.sight.pose[:3, :3]
        drops = [float(support.heights(local)) for support in self.found.structure.supports]
        rests = [middle[2] - drop for drop in drops if drop > -0.01]
        if rests and foot - max(rests) < 0.012:
            return max(rests)
        under = (bounds[:, 0] < [*middle[:2], foot]).all(axis=1)
        for k in np.flatnonzero(under & (bounds[:, 1, :2] > middle[:2]).all(axis=1)):
            below = points[self.observations[k]]
            heights = np.sort(below[np.hypot(*(below[:, :2] - middle[:2]).T) < 1.5 * reach, 2])
            if len(heights) > 5 and heights[0] < foot and surround(below, *middle[:2]):
                top = heights[int(0.85 * len(heights))]  # of a box; in a bowl it is up the wall
                rests.append(float(top if top < foot + 0.005 else heights[0]))
        if not rests or foot - max(rests) > (3 if self.sight.blind else 8) * reach:
            return None
        probes = np.tile(middle, (8, 1))
        probes[:, 2] = np.linspace(max(rests), foot, 8)
        return (
            None if (self.sight.judge(probes @ self.level).state == FREE).sum() > 2 else max(rests)
        )


@kernel
def _gather(ids: np.ndarray, count: int, limit: int) -> tuple:
    """Each instance's size and window, and the flat indices of at most `limit` of its pixels."""
    sizes, windows = np.zeros(count + 1, np.int64), np.zeros((count + 1, 4), np.int64)
    runs = _runs(ids)
    for k, y, left, right in runs:
        if sizes[k] == 0:
            windows[k, 0], windows[k, 1] = y, left
        windows[k, 1], windows[k, 2] = min(windows[k, 1], left), y
        windows[k, 3] = max(windows[k, 3], right - 1)
        sizes[k] += right - left
    starts = np.zeros(count + 2, np.int64)
    for k in range(count + 1):
        starts[k + 1] = starts[k] + min(sizes[k], limit)
    index, filled, credit = np.empty(starts[-1], np.int64), starts.copy(), np.zeros_like(sizes)
    for k, y, left, right in runs:
        size, share, owed, at = sizes[k], min(sizes[k], limit), credit[k], filled[k]
        for x in range(left, right):
            owed += share
            if owed >= size:
                index[at] = y * ids.shape[1] + x
                owed, at = owed - size, at + 1
        credit[k], filled[k] = owed, at
    return sizes, windows, starts, index


@kernel
def _runs(ids: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Stretches of one instance in a row: its id, the row, the first column and the one after."""
    runs = []
    for y in range(ids.shape[0]):
        left = 0
        for x in range(1, ids.shape[1] + 1):
            if x == ids.shape[1] or ids[y, x] != ids[y, left]:
                if ids[y, left]:
                    runs.append((int(ids[y, left]), y, left, x))
                left = x
    return runs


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


@kernel
def _describe(points: np.ndarray, colors: np.ndarray) -> tuple:
    """The bounds, and the mean colour as three shares with a logarithm of its brightness."""
    bounds, paint = np.zeros((2, 3)), np.zeros(4)
    for c in range(3):
        low, high, total = np.inf, -np.inf, 0
        for i in range(len(points)):
            low, high = min(low, points[i, c]), max(high, points[i, c])
        for i in range(len(colors)):
            total += colors[i, c]
        bounds[0, c], bounds[1, c], paint[c] = low, high, 15 + total / len(colors)
    brightness = paint[0] + paint[1] + paint[2]
    for c in range(3):
        paint[c] /= brightness
    paint[3] = 0.2 * np.log(brightness)
    return bounds, paint
