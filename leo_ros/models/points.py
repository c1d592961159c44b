"""Sampling and grouping of point clouds, shared by LEO and ShapeLLM.

These run outside the networks, which take the indices: no CUDA extension is needed, and the
exported graphs are plain gathers. They pick the points that the authors' CUDA operators pick.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numba import njit

from leo_ros.errors import InputError

NEAR_ORIGIN = np.float32(1e-3)
"""Points with a squared norm up to this are never picked as centres (`pointnet2_ops` does so)."""


def farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """(B, N, 3+) clouds to (B, count) indices by farthest point sampling, starting at index 0."""
    order = _tie_order(xyz.shape[1])
    return order[_farthest(_planes(xyz[:, order]), count)]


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
    centre = xyz.mean(axis=0, dtype=np.float64)
    centred = xyz - centre
    radius = float(np.sqrt(np.einsum("ij,ij->i", centred, centred).max()))
    scale = radius if radius >= 1e-6 else 1.0
    return (centred / scale).astype(np.float32), centre, scale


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


@njit(cache=True, nogil=True, inline="always")
def _distances(cloud: np.ndarray, centre: int, out: np.ndarray) -> None:
    x, y, z = cloud[0], cloud[1], cloud[2]
    cx, cy, cz = x[centre], y[centre], z[centre]
    for i in range(len(out)):
        dx, dy, dz = x[i] - cx, y[i] - cy, z[i] - cz
        out[i] = dx * dx + dy * dy + dz * dz


@njit(cache=True, nogil=True)
def _farthest(clouds: np.ndarray, count: int) -> np.ndarray:
    size = clouds.shape[2]
    picked = np.zeros((len(clouds), count), np.int64)
    distance = np.empty(size, np.float32)
    # Non-negative floats sort as their bit patterns do, and integer reductions vectorise.
    bits = distance.view(np.int32)
    gap = np.empty(size, np.int32)
    for b, cloud in enumerate(clouds):
        for i in range(size):
            x, y, z = cloud[0, i], cloud[1, i], cloud[2, i]
            gap[i] = 0x7FFFFFFF if x * x + y * y + z * z > NEAR_ORIGIN else -1
        for step in range(1, count):
            _distances(cloud, picked[b, step - 1], distance)
            widest = np.int32(-1)
            for i in range(size):
                gap[i] = min(gap[i], bits[i])
                widest = max(widest, gap[i])
            winner = 0
            while gap[winner] < widest:
                winner += 1
            picked[b, step] = winner
    return picked


@njit(cache=True, nogil=True)
def _ball(clouds: np.ndarray, centres: np.ndarray, limit: np.float32, count: int) -> np.ndarray:
    found = np.zeros((len(clouds), centres.shape[1], count), np.int64)
    distance = np.empty(clouds.shape[2], np.float32)
    for b, cloud in enumerate(clouds):
        for m, centre in enumerate(centres[b]):
            _distances(cloud, centre, distance)
            row, hits = found[b, m], 0
            for i in range(len(distance)):
                if distance[i] < limit:
                    row[hits] = i
                    hits += 1
                    if hits == count:
                        break
            row[hits:] = row[0]
    return found


@njit(cache=True, nogil=True)
def _nearest(clouds: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    found = np.zeros((len(clouds), centres.shape[1], count), np.int64)
    distance = np.empty(clouds.shape[2], np.float32)
    best = np.empty(count, np.float32)
    for b, cloud in enumerate(clouds):
        for m, centre in enumerate(centres[b]):
            _distances(cloud, centre, distance)
            row = found[b, m]
            best[:] = np.inf
            worst = best[-1]
            for i in range(len(distance)):
                if distance[i] < worst:
                    slot = count - 1
                    while slot and best[slot - 1] > distance[i]:
                        best[slot], row[slot] = best[slot - 1], row[slot - 1]
                        slot -= 1
                    best[slot], row[slot] = distance[i], i
                    worst = best[-1]
    return found
