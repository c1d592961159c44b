"""Sampling and grouping of point clouds, shared by LEO and ShapeLLM.

These run outside the networks, which take the indices: no CUDA extension is needed, and the
exported graphs are plain gathers. They pick the points that the authors' CUDA operators pick.

A cloud is first sorted into blocks of neighbouring points, and a search skips each block whose
box is too far away. A squared distance and an index share one int64, the distance's bits on top:
non-negative floats sort as their bits do, so one integer comparison also settles ties.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit

from leo_ros.errors import InputError

NEAR_ORIGIN = np.float32(1e-3)
"""Points with a squared norm up to this are never picked as centres (`pointnet2_ops` does so)."""
_BLOCK = 64
_LOW = 0x7FFFFFFF
"""Masks a key's index. As a distance's bits, it is beyond all others."""
_DOUBLE = 1 << 23
"""Added to a float's bits, it doubles the float."""


def farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """(B, N, 3+) clouds to (B, count) indices by farthest point sampling, starting at index 0."""
    return _farthest(_planes(xyz), _tie_order(xyz.shape[1]), count)


def ball_query(xyz: np.ndarray, centres: np.ndarray, radius: float, count: int) -> np.ndarray:
    """(B, M, count): the first points inside each ball, filled up with the first of them.

    `centres` is (B, M) indices into the (B, N, 3+) clouds.
    """
    return _ball(_planes(xyz), centres, np.float32(radius) ** 2, count)


def nearest_points(xyz: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    """(B, M, count): each centre's nearest points, itself included, nearest first."""
    if xyz.shape[1] < count:
        raise InputError(f"The cloud has {xyz.shape[1]} points; at least {count} are needed.")
    return _nearest(_planes(xyz), centres, count)


def gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Rows of (B, N, C) `values` at (B, ...) `index`, as (B, ..., C)."""
    return values[np.arange(len(values)).reshape(-1, *[1] * (index.ndim - 1)), index]


def unit_sphere(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Centre (N, 3) points and scale them to radius 1: (float32 points, centre, scale)."""
    return _unit_sphere(np.ascontiguousarray(xyz, np.float64))


def _planes(xyz: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xyz[..., :3].transpose(0, 2, 1), dtype=np.float32)


@lru_cache(maxsize=16)
def _tie_order(size: int) -> np.ndarray:
    """Indices in the order in which the CUDA kernel's reduction lets them win a tie."""
    bits = min(size.bit_length() - 1, 9)
    index = np.arange(size)
    thread = np.zeros_like(index)
    for bit in range(bits):
        thread |= (index >> bit & 1) << (bits - 1 - bit)
    return np.argsort(thread, kind="stable")


@njit(cache=True, nogil=True)
def _unit_sphere(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    cx = cy = cz = widest = 0.0
    for i in range(len(xyz)):
        cx, cy, cz = cx + xyz[i, 0], cy + xyz[i, 1], cz + xyz[i, 2]
    cx, cy, cz = cx / len(xyz), cy / len(xyz), cz / len(xyz)
    for i in range(len(xyz)):
        widest = max(widest, (xyz[i, 0] - cx) ** 2 + (xyz[i, 1] - cy) ** 2 + (xyz[i, 2] - cz) ** 2)
    scale = widest**0.5 if widest >= 1e-12 else 1.0
    unit = np.empty(xyz.shape, np.float32)
    for i in range(len(xyz)):
        unit[i, 0], unit[i, 1] = (xyz[i, 0] - cx) / scale, (xyz[i, 1] - cy) / scale
        unit[i, 2] = (xyz[i, 2] - cz) / scale
    return unit, np.array([cx, cy, cz]), scale


@njit(inline="always")
def _distance(cloud: np.ndarray, i: int, centre: tuple[float, float, float]) -> np.float32:
    dx, dy, dz = cloud[0, i] - centre[0], cloud[1, i] - centre[1], cloud[2, i] - centre[2]
    return dx * dx + dy * dy + dz * dz


@njit(inline="always")
def _bits(distance: Any) -> np.int64:
    return np.int64(np.float32(distance).view(np.int32)) & _LOW


@njit(inline="always")
def _point(cloud: np.ndarray, i: int) -> tuple[float, float, float]:
    return cloud[0, i], cloud[1, i], cloud[2, i]


@njit(cache=True, nogil=True)
def _blocks(cloud: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along a Z-order curve: indices (K, 64), -1 past the end; points (K, 3, 64); boxes (6, K)."""
    size = cloud.shape[1]
    depth = min(int(np.log2(size) / 3 + 0.7), 6)
    cells = np.zeros(size, np.int32)
    for axis in range(3):
        low = high = cloud[axis, 0]
        for value in cloud[axis]:
            low, high = min(low, value), max(high, value)
        scale = np.float32(0.999 * 2**depth / max(high - low, 1e-20))
        for i in range(size):
            place = (cloud[axis, i] - low) * scale
            step = int(place) & (1 << depth) - 1 if 0 < place < 64 else 0
            step = (step | step << 8) & 0xF00F
            step = (step | step << 4) & 0xC30C3
            cells[i] |= ((step | step << 2) & 0x249249) << axis
    starts = np.zeros(8**depth + 1, np.int32)
    for cell in cells:
        starts[cell + 1] += 1
    for i in range(8**depth):
        starts[i + 1] += starts[i]
    index = np.full((-(-size // _BLOCK), _BLOCK), -1, np.int64)
    for i, cell in enumerate(cells):
        index[starts[cell] // _BLOCK, starts[cell] % _BLOCK] = i
        starts[cell] += 1
    points = np.empty((len(index), 3, _BLOCK), np.float32)
    boxes = np.empty((6, len(index)), np.float32)
    for k in range(len(index)):
        for axis in range(3):
            low = high = cloud[axis, index[k, 0]]
            for j in range(_BLOCK):
                points[k, axis, j] = value = cloud[axis, index[k, j if index[k, j] >= 0 else 0]]
                low, high = min(low, value), max(high, value)
            boxes[axis, k], boxes[3 + axis, k] = low, high
    return index, points, boxes


@njit(inline="always")
def _clearances(boxes: np.ndarray, centre: tuple[float, float, float], out: np.ndarray) -> None:
    """Rounded as `_distance` rounds, so no point of a box comes out nearer than the box."""
    x, y, z = centre
    for k in range(len(out)):
        dx = min(max(x, boxes[0, k]), boxes[3, k]) - x
        dy = min(max(y, boxes[1, k]), boxes[4, k]) - y
        dz = min(max(z, boxes[2, k]), boxes[5, k]) - z
        out[k] = _bits(dx * dx + dy * dy + dz * dz)


@njit(cache=True, nogil=True)
def _farthest(clouds: np.ndarray, order: np.ndarray, count: int) -> np.ndarray:
    picked = np.zeros((len(clouds), count), np.int64)
    precedence = np.empty_like(order)
    for rank, i in enumerate(order):
        precedence[i] = _LOW - rank
    origin = _point(np.zeros((3, 1), np.float32), 0)
    for b, cloud in enumerate(clouds):
        index, points, boxes = _blocks(cloud)
        gaps, clearance = np.empty_like(index), np.empty(len(index), np.int64)
        widest = np.full(len(index), _LOW << 32 | _LOW)
        for k in range(len(index)):
            for j in range(_BLOCK):
                gap = _LOW if _distance(points[k], j, origin) > NEAR_ORIGIN else -1
                gaps[k, j] = gap << 32 | precedence[index[k, j]] if index[k, j] >= 0 else -2 << 32
        for step in range(1, count):
            centre = _point(cloud, picked[b, step - 1])
            _clearances(boxes, centre, clearance)
            winner = -2 << 32
            for k in range(len(index)):
                if clearance[k] <= widest[k] >> 32:
                    most = -2 << 32
                    for j in range(_BLOCK):
                        key = _bits(_distance(points[k], j, centre)) << 32 | gaps[k, j] & _LOW
                        gaps[k, j] = key = min(gaps[k, j], key)
                        most = max(most, key)
                    widest[k] = most
                winner = max(winner, widest[k])
            picked[b, step] = order[_LOW - (winner & _LOW)]
    return picked


@njit(cache=True, nogil=True)
def _ball(clouds: np.ndarray, centres: np.ndarray, limit: np.float32, count: int) -> np.ndarray:
    found = np.empty((len(clouds), centres.shape[1], count), np.int64)
    inside = np.empty(clouds.shape[2], np.uint8)
    row = np.empty(count, np.int64)
    for b, cloud in enumerate(clouds):
        for m in range(centres.shape[1]):
            centre = _point(cloud, centres[b, m])
            for i in range(len(inside)):
                inside[i] = _distance(cloud, i, centre) < limit
            hits = 0
            for i in range(len(inside)):
                row[np.uint64(hits)] = i
                hits += inside[i]
                if hits == count:
                    break
            for j in range(count):
                found[b, m, j] = row[j] if j < hits else row[0] if hits else 0
    return found


@njit(cache=True, nogil=True)
def _nearest(clouds: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    found = np.empty((len(clouds), centres.shape[1], count), np.int64)
    keys, best = np.empty(clouds.shape[2] + 1, np.int64), np.empty(count + 1, np.int64)
    block = np.empty(_BLOCK, np.int64)
    for b, cloud in enumerate(clouds):
        index, points, boxes = _blocks(cloud)
        clearance, reach = np.empty(len(index), np.int64), 0
        for m in range(centres.shape[1]):
            centre, hits = _point(cloud, centres[b, m]), 0
            _clearances(boxes, centre, clearance)
            # The last centre's reach is widened until it holds enough points.
            while hits < count:
                reach, hits = min(reach + _DOUBLE, _LOW), 0
                for k in range(len(index)):
                    if clearance[k] <= reach:
                        for j in range(_BLOCK):
                            block[j] = _bits(_distance(points[k], j, centre)) << 32 | index[k, j]
                        for key in block:
                            keys[np.uint64(hits)] = key
                            hits += int(0 <= key >> 32 <= reach)
            _smallest(keys, hits, best)
            reach = best[count - 1] >> 32
            for j in range(count):
                found[b, m, j] = best[j] & _LOW
    return found


@njit(cache=True, nogil=True)
def _smallest(keys: np.ndarray, size: int, best: np.ndarray) -> None:
    """Fills `best`, but for a spare last slot, with the least of `size` distinct keys, in order.

    Counting the smaller keys vectorises, where sorting would branch.
    """
    count = len(best) - 1
    while True:
        head = min(size, 4 * count)
        for i in range(head):
            rank = 0
            for j in range(head):
                rank += keys[j] < keys[i]
            best[min(rank, count)] = keys[i]
        if head == size:
            return
        kept = 0
        for i in range(size):
            keys[kept] = key = keys[i]
            kept += key <= best[count - 1]
        size = kept
