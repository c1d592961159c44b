"""Small compiled helpers that segmentation and mapping share.

Numba's cache does not follow imports: after editing this file, delete the package's *.nbi files.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

_Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]
_RELAXED = {"contract", "reassoc", "arcp"}

kernel: _Compiler = njit(cache=True, nogil=True, error_model="numpy", fastmath=_RELAXED)
inline: _Compiler = njit(inline="always", error_model="numpy")


@inline
def dot(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    return a[i, 0] * b[j, 0] + a[i, 1] * b[j, 1] + a[i, 2] * b[j, 2]


@inline
def distance2(a: np.ndarray, i: int, j: int) -> float:
    x, y, z = a[i, 0] - a[j, 0], a[i, 1] - a[j, 1], a[i, 2] - a[j, 2]
    return x * x + y * y + z * z


@inline
def offset(planes: np.ndarray, k: int, points: np.ndarray, i: int) -> float:
    """How far point i lies in front of plane k, given as a unit normal and a constant."""
    return dot(planes, k, points, i) + planes[k, 3]


@inline
def root(parent: np.ndarray, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inline
def unite(parent: np.ndarray, i: int, j: int) -> None:
    a, b = root(parent, i), root(parent, j)
    parent[max(a, b)] = min(a, b)


@kernel
def number_sets(parent: np.ndarray) -> np.ndarray:
    """Number the sets that `unite` made from 0, in place. Negative entries are left alone."""
    count = 0
    for i in range(len(parent)):
        if parent[i] == i:
            parent[i] = count
            count += 1
        elif parent[i] >= 0:
            parent[i] = parent[parent[i]]
    return parent


@kernel
def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected component of each of `count` items, given the pairs that are joined."""
    parent = np.arange(count)
    for e in range(len(first)):
        unite(parent, first[e], second[e])
    return number_sets(parent)


@kernel
def flattest(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple:
    """The unit direction of least variance of a covariance, by inverse iteration."""
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    x, y, z = (a, b, c) if a >= d and a >= f else (b, d, e) if d >= f else (c, e, f)
    x, y, z = a * x + b * y + c * z, b * x + d * y + e * z, c * x + e * y + f * z
    length = np.sqrt(x * x + y * y + z * z)
    return (x / length, y / length, z / length) if length > 0 else (0.0, 0.0, 0.0)


@kernel
def fit_plane(points: np.ndarray, members: np.ndarray, planes: np.ndarray, k: int) -> float:
    """Fit plane k to some points. Returns their root-mean-square distance from it."""
    x = y = z = xx = xy = xz = yy = yz = zz = 0.0
    for i in members:
        a, b, c = np.float64(points[i, 0]), np.float64(points[i, 1]), np.float64(points[i, 2])
        x, y, z = x + a, y + b, z + c
        xx, xy, xz = xx + a * a, xy + a * b, xz + a * c
        yy, yz, zz = yy + b * b, yz + b * c, zz + c * c
    share = 1 / max(len(members), 1)
    x, y, z = x * share, y * share, z * share
    xx, xy, xz = xx * share - x * x, xy * share - x * y, xz * share - x * z
    yy, yz, zz = yy * share - y * y, yz * share - y * z, zz * share - z * z
    a, b, c = flattest(xx, xy, xz, yy, yz, zz)
    planes[k, 0], planes[k, 1], planes[k, 2], planes[k, 3] = a, b, c, -(a * x + b * y + c * z)
    variance = a * a * xx + b * b * yy + c * c * zz + 2 * (a * b * xy + a * c * xz + b * c * yz)
    return np.sqrt(max(variance, 0.0))


@kernel
def summarize(labels: np.ndarray, values: np.ndarray, count: int) -> tuple:
    """Size, and mean, least and greatest of each column of `values`, for each label."""
    sizes = np.zeros(count, np.int64)
    mean = np.zeros((count, values.shape[1]))
    low, high = mean + np.inf, mean - np.inf
    for i in range(len(labels)):
        k = labels[i]
        if k >= 0:
            sizes[k] += 1
            for c in range(values.shape[1]):
                mean[k, c] += values[i, c]
                low[k, c], high[k, c] = min(low[k, c], values[i, c]), max(high[k, c], values[i, c])
    for k in range(count):
        for c in range(values.shape[1]):
            mean[k, c] /= max(sizes[k], 1)
    return sizes, mean, low, high


@kernel
def same_paint(a: np.ndarray, i: int, b: np.ndarray, j: int, least: float, most: float) -> bool:
    """Whether colour a[i] could be b[j] under between `least` and `most` times the light."""
    first, second = 15.0 + a[i, 0] + a[i, 1] + a[i, 2], 15.0 + b[j, 0] + b[j, 1] + b[j, 2]
    red = abs((a[i, 0] + 5.0) * second - (b[j, 0] + 5.0) * first)
    green = abs((a[i, 1] + 5.0) * second - (b[j, 1] + 5.0) * first)
    blue = abs((a[i, 2] + 5.0) * second - (b[j, 2] + 5.0) * first)
    tinted = red + green + blue > 0.09 * first * second + 10 * max(first, second)
    return (least * second - 25 < first) & (first < most * second + 25) & (not tinted)
