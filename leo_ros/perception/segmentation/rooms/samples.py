"""A room's surfaces as a graph of samples with normals, from an image or from a scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.kernels import (
    components,
    distance2,
    fit_plane,
    flattest,
    inline,
    kernel,
    same_paint,
)
from leo_ros.perception.pinhole import Pinhole
from leo_ros.perception.segmentation.grid import depth_image
from leo_ros.perception.voxels import coarsen
from leo_ros.sensors.frame import Frame

_CELLS = 160 * 120
_VOXEL, _MOST_VOXELS, _NEIGHBOURS = 0.025, 300_000, 14


@dataclass(eq=False)
class Samples:
    """In the sensor's frame, until `rooms.floor` turns z into the height over the floor."""

    points: np.ndarray
    normals: np.ndarray
    """Of either sign in a scan; towards the eye in an image."""
    colors: np.ndarray
    slack: np.ndarray
    """How far each sample may lie off its surface."""
    links: np.ndarray
    """(2, E): pairs of samples that touch."""
    eye: np.ndarray | None
    spread: Callable[[np.ndarray], np.ndarray]
    """From a label for each sample to one for each pixel or point."""
    noise: float = 0.0
    """Of a depth image: how far a reading at 1 m may be off. It grows with the square of range."""

    def connect(self, groups: np.ndarray) -> np.ndarray:
        """Components, numbered from 1, within each non-zero group; 0 elsewhere."""
        return _connect(groups.astype(np.int32), self.links)


def members(labels: np.ndarray) -> list[np.ndarray]:
    """The indices that have each non-zero label in use."""
    used = np.flatnonzero(labels)
    order = used[np.argsort(labels[used], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(used) else []


def from_image(frame: Frame, camera: Pinhole, ignore: np.ndarray | None) -> Samples:
    depth = depth_image(frame, camera)
    depth = depth if ignore is None else np.where(ignore, np.float32(0), depth)
    stride = max(1, round(np.sqrt(depth.size / _CELLS)))
    picked = np.s_[stride // 2 :: stride, stride // 2 :: stride]
    coarse = _thin(depth, stride)
    noise = max(3 * _noise(coarse), 0.004)
    index = np.flatnonzero(coarse > 0)
    cells = np.full(coarse.shape, -1, np.int32)
    cells.flat[index] = np.arange(len(index))
    to_pixel = [[stride, 0, stride // 2], [0, stride, stride // 2], [0, 0, 1]]
    rays = camera.axes.T @ np.linalg.inv(camera.K) @ to_pixel
    pitch, ranges = stride / float(camera.K[0, 0]), coarse.take(index)
    points, normals = _surface(coarse, cells, len(index), rays, pitch, noise)
    colors = np.zeros(points.shape, np.uint8)
    if frame.rgb is not None:
        colors = (
            cv2.merge([frame.rgb[(*picked, c)] for c in range(3)]).reshape(-1, 3).take(index, 0)
        )
    return Samples(
        points + camera.eye.astype(np.float32),
        normals,
        colors,
        np.minimum(0.02 + noise * ranges**2, 0.3),
        _link(cells, points, colors, ranges, pitch),
        camera.eye,
        lambda labels: _spread(np.append(labels, 0)[cells].astype(np.int32), coarse, depth, stride),
        noise,
    )


def _noise(depth: np.ndarray) -> float:
    """The standard deviation of inverse depth, which on a plane is linear along a row."""
    a, b, c = depth[::3, :-10], depth[::3, 5:-5], depth[::3, 10:]
    known = (a > 0) & (b > 0) & (c > 0)
    bends = np.sort(np.abs(1 / a[known] - 2 / b[known] + 1 / c[known]))
    return float(bends[int(0.4 * len(bends))] / 1.28) if len(bends) > 100 else 0.0


def from_scan(frame: Frame, ignore: np.ndarray | None) -> Samples:
    used = frame.valid if ignore is None else frame.valid & ~ignore
    index = np.flatnonzero(used)
    cloud = frame.xyz.reshape(-1, 3).take(index, axis=0)
    owner, first, voxel = coarsen(cloud, _VOXEL, _MOST_VOXELS, 1.15)
    counts = np.bincount(owner)
    points = np.column_stack([np.bincount(owner, c) / counts for c in cloud.T]).astype(np.float32)
    colors = np.zeros(points.shape, np.uint8)
    if frame.rgb is not None:
        colors = frame.rgb.reshape(-1, 3).take(index[first], axis=0)
    tree = cKDTree(points, balanced_tree=False, compact_nodes=False)
    gaps, near = tree.query(points, np.arange(min(_NEIGHBOURS + 1, len(points))) + 1)
    # Links reach farther where all is sparse, but not from a stray point to a dense surface.
    local = gaps[:, min(5, gaps.shape[1] - 1)]
    reach = np.clip(1.35 * np.minimum(local[:, None], local[near]), 1.6 * voxel, 8 * voxel)
    rows, columns = np.nonzero(gaps[:, 1:] < reach[:, 1:])

    def spread(labels: np.ndarray) -> np.ndarray:
        ids = np.zeros(used.shape, np.int32)
        ids[used] = labels[owner]
        return ids

    links = np.array([rows, near[rows, columns + 1]], np.int32)
    slack = np.full(len(points), 0.015 + voxel, np.float32)
    return Samples(points, _normals(points, near), colors, slack, links, None, spread)


@kernel
def _normals(points: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Fitted to the neighbours and to some of theirs, which evens out a scan's noise."""
    planes, count = np.zeros((len(points), 4), np.float32), near.shape[1]
    around = np.empty(3 * count, np.int64)
    for i in range(len(points)):
        for k in range(count):
            j = near[i, k]
            around[3 * k], around[3 * k + 1], around[3 * k + 2] = (
                j,
                near[j, -1],
                near[j, max(count - 2, 0)],
            )
        fit_plane(points, around, planes, i)
    return planes[:, :3].copy()


@kernel
def _thin(depth: np.ndarray, stride: int) -> np.ndarray:
    """Every few pixels, without those that a camera leaves flying between near and far."""
    coarse = depth[stride // 2 :: stride, stride // 2 :: stride].copy()
    for v in range(coarse.shape[0]):
        for u in range(coarse.shape[1]):
            y, x = v * stride + stride // 2, u * stride + stride // 2
            if not (3 <= y < depth.shape[0] - 3 and 3 <= x < depth.shape[1] - 3):
                continue
            for down, right in ((0, 1), (1, 0)):
                before, after = depth[y - down, x - right], depth[y + down, x + right]
                flying = min(before, after) < depth[y, x] < max(before, after)
                # A top near the camera's height is a ramp too, but a shallow one.
                flying &= not down or abs(after - before) > 0.15 * depth[y, x]
                for sign in (-1, 1):
                    step = depth[y, x] / depth[y + sign * down, x + sign * right] - 1
                    if not flying or not 0.012 < abs(step) < 100:
                        flying = False
                        break
                    further = depth[y, x] / depth[y + 3 * sign * down, x + 3 * sign * right] - 1
                    flying &= abs(further - 3 * step) > 0.6 * abs(step)
                if flying:
                    coarse[v, u] = 0
    return coarse


@kernel
def _surface(
    depth: np.ndarray, cells: np.ndarray, count: int, rays: np.ndarray, pitch: float, noise: float
) -> tuple:
    """Points from the eye, and normals from a window that widens with the noise of range."""
    height, width = depth.shape
    points, normals = np.empty((count, 3), np.float32), np.empty((count, 3), np.float32)
    for v in range(height):
        for u in range(width):
            for c in range(3 if cells[v, u] >= 0 else 0):
                points[cells[v, u], c] = depth[v, u] * (
                    rays[c, 0] * u + rays[c, 1] * v + rays[c, 2]
                )
    for v in range(height):
        for u in range(width):
            i = cells[v, u]
            if i < 0:
                continue
            step = min(int(1 + 1.25 * noise * depth[v, u] / pitch), 5)
            reach = (0.03 + 7 * step * pitch * depth[v, u]) ** 2
            n = x = y = z = xx = xy = xz = yy = yz = zz = 0.0
            for row in (v - step, v, v + step):
                for column in (u - step, u, u + step):
                    j = cells[row, column] if 0 <= row < height and 0 <= column < width else -1
                    if j < 0 or distance2(points, i, j) > reach:
                        continue
                    a, b = points[j, 0] - points[i, 0], points[j, 1] - points[i, 1]
                    d = points[j, 2] - points[i, 2]
                    n, x, y, z = n + 1, x + a, y + b, z + d
                    xx, xy, xz = xx + a * a, xy + a * b, xz + a * d
                    yy, yz, zz = yy + b * b, yz + b * d, zz + d * d
            p, q, r = x / n, y / n, z / n
            x, y, z = flattest(
                xx - x * p, xy - x * q, xz - x * r, yy - y * q, yz - y * r, zz - z * r
            )
            sign = -1.0 if x * points[i, 0] + y * points[i, 1] + z * points[i, 2] > 0 else 1.0
            normals[i, 0], normals[i, 1], normals[i, 2] = sign * x, sign * y, sign * z
    return points, normals


@inline
def _straight(ranges: np.ndarray, a: int, b: int, c: int) -> bool:
    """Whether three samples in a row lie on one plane: inverse depth is then linear."""
    if min(a, b, c) < 0:
        return False
    first, second = 1 / ranges[b] - 1 / ranges[a], 1 / ranges[c] - 1 / ranges[b]
    return abs(first - second) < 0.1 * abs(first + second)


@kernel
def _link(
    cells: np.ndarray, points: np.ndarray, colors: np.ndarray, ranges: np.ndarray, pitch: float
) -> np.ndarray:
    """Neighbours touch if they are close, or on a plane that is seen at a grazing angle."""
    links, count = np.empty((2, 2 * len(points)), np.int32), 0
    padded = np.full((cells.shape[0] + 6, cells.shape[1] + 6), -1, np.int32)
    padded[3:-3, 3:-3] = cells
    for v in range(3, padded.shape[0] - 3):
        for u in range(3, padded.shape[1] - 3):
            for down, right in ((0, 1), (1, 0)):
                i, j = padded[v, u], padded[v + down, u + right]
                if j < 0:
                    j = padded[v + 2 * down, u + 2 * right]
                if i < 0 or j < 0:
                    continue
                gap = distance2(points, i, j)
                touch = gap < (0.03 + ranges[i] * (1.5 * pitch + 0.002 * ranges[i])) ** 2
                if not touch and gap < 0.5**2:
                    h, k = padded[v - down, u - right], padded[v + 2 * down, u + 2 * right]
                    before, after = _straight(ranges, h, i, j), _straight(ranges, i, j, k)
                    alike = same_paint(colors, i, colors, j, 0.6, 1.6)
                    touch = (
                        (before or after)
                        if down or (alike and gap < 0.2**2)
                        else (before and after)
                    )
                    # The two ends of a level top.
                    if down and not touch and (alike or gap < 0.15**2):
                        if _straight(ranges, padded[v - 2, u], h, i):
                            touch = gap < distance2(points, h, i)
                        if not touch and _straight(ranges, j, k, padded[v + 3, u]):
                            touch = gap < 1.2 * distance2(points, j, k)
                if touch:
                    links[0, count], links[1, count] = i, j
                    count += 1
    return links[:, :count].copy()


@kernel
def _connect(groups: np.ndarray, links: np.ndarray) -> np.ndarray:
    first, second, count = np.empty_like(links[0]), np.empty_like(links[1]), 0
    for e in range(links.shape[1]):
        if groups[links[0, e]] and groups[links[0, e]] == groups[links[1, e]]:
            first[count], second[count] = links[0, e], links[1, e]
            count += 1
    labels = components(len(groups), first[:count], second[:count])
    numbers, count = np.zeros(len(groups), np.int64), 0
    for i in range(len(groups)):
        if groups[i] and not numbers[labels[i]]:
            count += 1
            numbers[labels[i]] = count
        labels[i] = numbers[labels[i]]
    return labels


@kernel
def _spread(labels: np.ndarray, coarse: np.ndarray, depth: np.ndarray, stride: int) -> np.ndarray:
    """Each pixel takes the label of its cell or, across a step in depth, of one beside it."""
    ids = np.zeros(depth.shape, np.int32)
    height, width = labels.shape
    for v in range(height):
        for u in range(width):
            if not labels[v, u]:
                continue
            for y in range(max(v * stride - 1, 0), min((v + 1) * stride + 1, depth.shape[0])):
                for x in range(max(u * stride - 1, 0), min((u + 1) * stride + 1, depth.shape[1])):
                    own = 0 <= y - v * stride < stride and 0 <= x - u * stride < stride
                    limit = (0.06 if own else 0.01) * coarse[v, u]
                    if abs(depth[y, x] - coarse[v, u]) < limit and (own or not ids[y, x]):
                        ids[y, x] = labels[v, u]
    return ids
