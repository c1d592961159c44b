"""From an image to surfels on a coarser grid, and from their labels back to pixels."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.perception.pinhole import Pinhole
from leo_ros.perception.segmentation.surfels import Surfels
from leo_ros.sensors.frame import Frame

_SURFELS = 320 * 240
_MAX_HOLE = 14
"""Cells that a link between neighbours may skip."""


class Grid:
    """Samples every few pixels, so that any resolution costs about the same."""

    def __init__(self, frame: Frame, camera: Pinhole, ignore: np.ndarray | None) -> None:
        depth = depth_image(frame, camera)
        self._depth = depth if ignore is None else np.where(ignore, np.float32(0), depth)
        self._rgb = np.zeros((*depth.shape, 3), np.uint8) if frame.rgb is None else frame.rgb
        self._stride = max(1, round(np.sqrt(depth.size / _SURFELS)))
        self._focal = float(camera.K[0, 0] + camera.K[1, 1]) / 2
        rays = np.c_[camera.axes.T @ np.linalg.inv(camera.K), camera.eye].astype(np.float32)
        self._cells, points, colors, ranges = _sample(self._depth, self._rgb, rays, self._stride)
        neighbours, border = _link(self._cells, len(points))
        spacing = ranges * np.float32(self._stride / self._focal)
        self.surfels = Surfels(points, colors, neighbours, spacing, border, camera)

    def spread(self, labels: np.ndarray) -> np.ndarray:
        """Give each pixel the label of the most similar surfel around it."""
        return _spread(labels, self._cells, self._depth, self._rgb, self._stride, self._focal)


def depth_image(frame: Frame, camera: Pinhole) -> np.ndarray:
    """Depth along the optical axis, 0 where there is no reading."""
    if frame.depth is not None:
        return frame.depth
    forward = camera.axes[2].astype(np.float32)
    depth = frame.xyz.reshape(-1, 3) @ forward - np.float32(forward @ camera.eye)
    return np.fmax(depth, 0).reshape(frame.shape)


@kernel
def _sample(depth: np.ndarray, rgb: np.ndarray, rays: np.ndarray, stride: int) -> tuple:
    rows, columns = (depth.shape[0] - 1) // stride + 1, (depth.shape[1] - 1) // stride + 1
    cells = np.empty((rows, columns), np.int32)
    points = np.empty((cells.size, 3), np.float32)
    colors = np.empty((cells.size, 3), np.uint8)
    ranges = np.empty(cells.size, np.float32)
    count = 0
    for row in range(rows):
        for column in range(columns):
            y, x = row * stride, column * stride
            z = depth[y, x]
            cells[row, column] = count if z > 0 else -1
            if z > 0:
                for c in range(3):
                    ray = rays[c, 0] * np.float32(x) + rays[c, 1] * np.float32(y) + rays[c, 2]
                    points[count, c] = ray * z + rays[c, 3]
                    colors[count, c] = rgb[y, x, c]
                ranges[count] = z
                count += 1
    return cells, points[:count], colors[:count], ranges[:count]


@kernel
def _link(cells: np.ndarray, count: int) -> tuple:
    rows, columns = cells.shape
    neighbours = np.full((count, 4), -1, np.int32)
    border = np.zeros(count, np.bool_)
    margin = max(rows, columns) // 12  # registration leaves a blank frame round the depth
    above = np.full(columns, -1)
    for row in range(rows):
        left = -1
        for column in range(columns):
            i = cells[row, column]
            if i < 0:
                continue
            top = above[column]
            if left >= 0 and column - left <= _MAX_HOLE:
                neighbours[i, 0], neighbours[cells[row, left], 1] = cells[row, left], i
            if top >= 0 and row - top <= _MAX_HOLE:
                neighbours[i, 2], neighbours[cells[top, column], 3] = cells[top, column], i
            border[i] = (left < 0 and column < margin) or (top < 0 and row < margin)
            left, above[column] = column, row
        if left >= 0 and left >= columns - 1 - margin:
            border[cells[row, left]] = True
    for column in range(columns):
        if above[column] >= 0 and above[column] >= rows - 1 - margin:
            border[cells[above[column], column]] = True
    return neighbours, border


@kernel
def _spread(
    labels: np.ndarray,
    cells: np.ndarray,
    depth: np.ndarray,
    rgb: np.ndarray,
    stride: int,
    focal: float,
) -> np.ndarray:
    rows, columns = cells.shape
    coarse = np.zeros((rows + 1, columns + 1), np.int32)
    for row in range(rows):
        for column in range(columns):
            if cells[row, column] >= 0:
                coarse[row, column] = labels[cells[row, column]]
    ids = np.zeros(depth.shape, np.int32)
    for row in range(rows):
        for column in range(columns):
            a, b = coarse[row, column], coarse[row, column + 1]
            c, d = coarse[row + 1, column], coarse[row + 1, column + 1]
            if a | b | c | d == 0:
                continue
            for y in range(row * stride, min((row + 1) * stride, depth.shape[0])):
                for x in range(column * stride, min((column + 1) * stride, depth.shape[1])):
                    if depth[y, x] <= 0:
                        continue
                    if a == b and a == c and a == d:
                        ids[y, x] = a
                        continue
                    best = 60.0  # in pixel widths; a pixel unlike all four stays background
                    for r in range(row, min(row + 2, rows)):
                        for k in range(column, min(column + 2, columns)):
                            v, u = r * stride, k * stride
                            cost = abs(depth[v, u] / depth[y, x] - 1) * focal
                            cost += abs(v - y) + abs(u - x)
                            for e in range(3):
                                cost += 0.06 * abs(np.int32(rgb[v, u, e]) - np.int32(rgb[y, x, e]))
                            if cost < best:
                                best, ids[y, x] = cost, coarse[r, k]
    return ids
