"""Which surfels lie on a support or a wall, allowing for the way depth cameras warp planes."""

from __future__ import annotations

import cv2
import numpy as np

from leo_ros.perception.kernels import inline, kernel, offset
from leo_ros.perception.segmentation.patches import speck
from leo_ros.perception.segmentation.structure import Structure
from leo_ros.perception.segmentation.surface import Surface
from leo_ros.perception.segmentation.surfels import Surfels

SURE = 2.2
"""An object has this clearance somewhere."""
LOW = 4
"""Under this clearance, a few surfels alone do not make an object."""
_CELLS = 48
_LEAST_TOLERANCE = 0.0012
_FAINT = -2


def locate(
    surfels: Surfels, structure: Structure, roughness: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each surfel, the support or wall that it lies on (else -1), and its clearance.

    Clearance is the height over the nearest surface, in units of the tolerance there.
    """
    owner = np.full(len(surfels.points), -1, np.int8)
    clearance = np.full(len(owner), np.inf, np.float32)
    for k, surface in enumerate(structure.supports + structure.walls):
        low, high = surface.outline.min(axis=0), surface.outline.max(axis=0)
        cell = max(1.4 * float((high - low).max()) / _CELLS, 10 * surface.spacing)
        chart = np.zeros((3, 4), np.float32)
        chart[:2, :3], chart[:2, 3] = surface.axes.T / cell, _CELLS / 2 - (low + high) / 2 / cell
        chart[2] = surface.equation
        warp, scatter = _warp(surface, chart)
        if k >= len(structure.supports):  # nothing thin rests on a wall, so it gets more room
            scatter = max(2 * scatter, 1.5 * roughness, 0.004 / surface.spacing)
        tolerance = 3 * scatter * surface.spacing
        reach = np.inf if k == 0 and not structure.on_table else 0.1 + 0.7 * (high - low) / cell + 1
        limits = np.broadcast_to(reach, 2).astype(np.float32)
        _measure(
            surfels.points, surfels.spacing / np.float32(surface.spacing), chart, limits, warp,
            tolerance, k, owner, clearance,
        )  # fmt: skip
    _settle(surfels.neighbours, owner, clearance, speck(roughness))
    return owner, clearance


def _warp(surface: Surface, chart: np.ndarray) -> tuple[np.ndarray, float]:
    """The surface's smooth departure from its plane, on a grid, and the scatter left over."""
    u, v, heights = chart[:, :3] @ surface.points.T + chart[:, 3:]
    cells = u.astype(int).clip(0, _CELLS - 1) * _CELLS + v.astype(int).clip(0, _CELLS - 1)
    weights = np.ones(len(cells))
    for _ in range(4):
        sums = [np.bincount(cells, w, _CELLS**2) for w in (weights * heights, weights)]
        grid = np.stack(sums, axis=-1).reshape(_CELLS, _CELLS, 2).astype(np.float32)
        smooth = cv2.GaussianBlur(grid, (11, 11), 1.4)
        warp = smooth[..., 0] / (smooth[..., 1] + np.float32(0.003))
        errors = heights - warp.ravel()[cells]
        deviation = 1.48 * np.sort(np.abs(errors))[len(errors) // 2]
        # Things lie on a support, never in it, so what sticks out above does not count.
        weights = (errors < 1.5 * deviation + 1e-4).astype(float)
    return warp, deviation / surface.spacing


@inline
def _interpolate(grid: np.ndarray, u: float, v: float) -> float:
    u, v = min(max(u - 0.5, 0), _CELLS - 1.001), min(max(v - 0.5, 0), _CELLS - 1.001)
    row, column = int(u), int(v)
    near = grid[row, column] + (v - column) * (grid[row, column + 1] - grid[row, column])
    far = grid[row + 1, column] + (v - column) * (grid[row + 1, column + 1] - grid[row + 1, column])
    return near + (u - row) * (far - near)


@kernel
def _measure(
    points: np.ndarray,
    farther: np.ndarray,
    chart: np.ndarray,
    limits: np.ndarray,
    warp: np.ndarray,
    tolerance: float,
    k: int,
    owner: np.ndarray,
    clearance: np.ndarray,
) -> None:
    for i in range(len(points)):
        if owner[i] >= 0:
            continue
        u, v = offset(chart, 0, points, i), offset(chart, 1, points, i)
        if abs(u - _CELLS / 2) < limits[0] and abs(v - _CELLS / 2) < limits[1]:
            height = offset(chart, 2, points, i) - _interpolate(warp, u, v)
            scale = max(farther[i], 0.9)
            height /= _LEAST_TOLERANCE + tolerance * scale * np.sqrt(scale)
            if (-4 if k == 0 else -2) < height < clearance[i]:
                clearance[i] = height
                if height < 1:
                    owner[i] = k
                elif k == 0 and height < LOW:
                    owner[i] = _FAINT


@kernel
def _settle(neighbours: np.ndarray, owner: np.ndarray, clearance: np.ndarray, least: float) -> None:
    """What does not surely stand clear of the first support lies on it. Its colour may show it."""
    queue = np.empty(len(owner), np.int32)
    for seed in range(len(owner)):
        if owner[seed] != _FAINT:
            continue
        owner[seed], queue[0], at, end, high, sure = 0, seed, 0, 1, False, False
        while at < end:
            for j in neighbours[queue[at]]:
                if j >= 0 and owner[j] == _FAINT:
                    owner[j], queue[end] = 0, j
                    end += 1
                high |= j >= 0 and owner[j] == -1
            sure |= clearance[queue[at]] > SURE
            at += 1
        if high or (sure and end >= least):
            for i in queue[:end]:
                owner[i] = -1
