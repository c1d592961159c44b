"""Normals, and nearly flat patches grown from the smoothest places outwards."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.kernels import (
    distance2,
    dot,
    fit_plane,
    flattest,
    kernel,
    offset,
)
from leo_ros.perception.segmentation.planes import Planes
from leo_ros.perception.segmentation.surfels import Surfels

_BEND = np.cos(np.radians(22))
"""How far a surfel's normal may turn from that of its patch."""
_SMALLEST = 8


@dataclass(frozen=True, eq=False)
class Patches:
    labels: np.ndarray
    """The patch of each surfel."""
    planes: np.ndarray
    """(M, 4): outward unit normal and constant. Zero for a scrap too small or rough to have one."""
    noise: np.ndarray
    """Each surfel's expected error, in metres."""
    reach: np.ndarray
    """How far from each surfel a neighbour on the same surface can be."""
    speck: float
    """The number of surfels that noise alone can break off an object."""


def find_patches(surfels: Surfels, outward: np.ndarray, planes: Planes) -> Patches:
    """`outward` is, for each surfel, any direction on the open side of its surface."""
    farther = (surfels.spacing / np.float32(planes.spacing)).clip(1, 3)
    noise = surfels.spacing * farther * np.float32(planes.roughness) + np.float32(0.0002)
    reach = 3 * (surfels.spacing + noise)
    passes = int(np.clip(round(10 * planes.roughness), 0, 8))
    links = _links(surfels.points, surfels.neighbours, reach)
    smooth = _smooth(surfels.points, links, passes)
    normals = _normals(smooth, links, outward)
    slack = 2 * noise + np.float32(0.25) * surfels.spacing
    labels, fits = _grow(smooth, normals, surfels.neighbours, reach, slack, _SMALLEST + 2 * passes)
    count = _absorb(surfels.points, surfels.neighbours, reach, slack, labels, fits)
    return Patches(
        labels,
        np.r_[fits, np.zeros((count - len(fits), 4))],
        noise,
        reach,
        speck(planes.roughness),
    )


def speck(roughness: float) -> float:
    return max(3.0, 100 * roughness - 2)


@kernel
def _links(points: np.ndarray, neighbours: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The neighbours, with the surfel itself in place of any that is missing or across a gap."""
    links = neighbours.copy()
    for i in range(len(points)):
        for k in range(links.shape[1]):
            if links[i, k] < 0 or distance2(points, i, links[i, k]) > reach[i] ** 2:
                links[i, k] = i
    return links


@kernel
def _smooth(points: np.ndarray, links: np.ndarray, passes: int) -> np.ndarray:
    old, new = points.copy(), points.copy()
    share = np.float32(1 / (links.shape[1] + 1))
    for _ in range(passes):
        for i in range(len(points)):
            x, y, z = old[i, 0], old[i, 1], old[i, 2]
            for k in range(links.shape[1]):
                j = links[i, k]
                x, y, z = x + old[j, 0], y + old[j, 1], z + old[j, 2]
            new[i, 0], new[i, 1], new[i, 2] = x * share, y * share, z * share
        old, new = new, old
    return old


@kernel
def _normals(points: np.ndarray, links: np.ndarray, outward: np.ndarray) -> np.ndarray:
    normals = np.empty_like(points)
    for i in range(len(points)):
        xx = xy = xz = yy = yz = zz = 0.0
        for k in range(0, links.shape[1], 2):  # in an image, these are central differences
            a, b = links[i, k], links[i, k + 1]
            x, y = points[a, 0] - points[b, 0], points[a, 1] - points[b, 1]
            z = points[a, 2] - points[b, 2]
            xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
            yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
        x, y, z = flattest(xx, xy, xz, yy, yz, zz)
        sign = 1.0 if x * outward[i, 0] + y * outward[i, 1] + z * outward[i, 2] > 0 else -1.0
        normals[i, 0], normals[i, 1], normals[i, 2] = sign * x, sign * y, sign * z
    return normals


@kernel
def _grow(
    points: np.ndarray,
    normals: np.ndarray,
    neighbours: np.ndarray,
    reach: np.ndarray,
    slack: np.ndarray,
    smallest: int,
) -> tuple:
    agreement = np.ones(len(points), np.float32)
    for i in range(len(points)):
        for k in range(neighbours.shape[1]):
            j = neighbours[i, k]
            agreement[i] = min(agreement[i], dot(normals, i, normals, j) if j >= 0 else 0.96)
    labels = np.full(len(points), -1)
    planes = np.zeros((len(points) // smallest + 1, 4))
    queue = np.empty(len(points), np.int64)
    sums = np.zeros((2, 3))
    count = 0
    for least in (0.997, 0.99, 0.97, 0.93):
        for seed in range(len(points)):
            if labels[seed] >= 0 or agreement[seed] < least:
                continue
            labels[seed], queue[0], at, end = count, seed, 0, 1
            sums[:] = 0
            while at < end:
                i = queue[at]
                at += 1
                for c in range(3):
                    sums[0, c] += normals[i, c]
                    sums[1, c] += points[i, c]
                if at < 8 or at % 8 == 0:
                    length = np.sqrt(dot(sums, 0, sums, 0))
                    for c in range(3):
                        planes[count, c] = sums[0, c] / length
                    planes[count, 3] = -dot(planes, count, sums, 1) / at
                for k in range(neighbours.shape[1]):
                    j = neighbours[i, k]
                    if (
                        j >= 0
                        and labels[j] < 0
                        and dot(planes, count, normals, j) > _BEND
                        and abs(offset(planes, count, points, j)) < slack[j]
                        and distance2(points, i, j) < 4 * reach[i] ** 2
                    ):
                        labels[j], queue[end] = count, j
                        end += 1
            if end < smallest:
                for i in queue[:end]:
                    labels[i], agreement[i] = -1, -1
                continue
            if end > 8 * smallest:
                fit_plane(points, queue[:end], planes, count)
                if dot(planes, count, sums, 0) < 0:
                    for c in range(4):
                        planes[count, c] *= -1
            count += 1
    return labels, planes[:count]


@kernel
def _absorb(
    points: np.ndarray,
    neighbours: np.ndarray,
    reach: np.ndarray,
    slack: np.ndarray,
    labels: np.ndarray,
    planes: np.ndarray,
) -> int:
    """Extend the patches into creases and edges. What is left becomes scraps. Returns the count."""
    loose = np.flatnonzero(labels < 0)
    choice = np.full(len(loose), -1)
    for allowance in (0.5, 0.5, 1.0, 1.0, 1.5, 2.0):
        for a in range(len(loose)):
            i = loose[a]
            if labels[i] >= 0:
                continue
            best = allowance * slack[i]
            for k in range(neighbours.shape[1]):
                j = neighbours[i, k]
                if j >= 0 and labels[j] >= 0 and distance2(points, i, j) < 2 * reach[i] ** 2:
                    error = abs(offset(planes, labels[j], points, i))
                    if error < best:
                        best, choice[a] = error, labels[j]
        for a in range(len(loose)):
            labels[loose[a]] = choice[a]
    count = len(planes)
    queue = np.empty(len(loose), np.int64)
    for seed in loose:
        if labels[seed] < 0:
            labels[seed], queue[0], at, end = count, seed, 0, 1
            while at < end:
                i = queue[at]
                at += 1
                for j in neighbours[i]:
                    if j >= 0 and labels[j] < 0 and distance2(points, i, j) < reach[i] ** 2:
                        labels[j], queue[end] = count, j
                        end += 1
            count += 1
    return count
