"""The edges of what has been seen, from which a search goes on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from leo_ros.perception.occupancy import CELL, FREE, UNKNOWN, Floor
from leo_ros.skills.routes import Routes

_SIGHT = 2.0
"""How far beyond a frontier the unknown is counted."""
_LEAST = 0.4
"""Square metres. Nothing is searched for in a smaller patch."""
_PIECE = 1.0
_SPENT = 0.5


@dataclass(frozen=True, eq=False)
class Frontier:
    cell: np.ndarray
    beyond: np.ndarray
    """The middle of the unknown next to it."""
    area: float
    length: float


def edges(floor: Floor) -> np.ndarray:
    """Free cells beside an unknown patch that is more than a gap between rays."""
    return (floor.cells == FREE) & (cv2.dilate(_unknown(floor), np.ones((3, 3), np.uint8)) > 0)


def find(routes: Routes, spent: Sequence[np.ndarray]) -> list[Frontier]:
    """Those within reach, a metre or so apart, but none near a spot in `spent`."""
    floor, unknown = routes.floor, _unknown(routes.floor)
    cells = np.argwhere(edges(floor) & routes.roomy)
    for spot in spent:
        cells = cells[np.linalg.norm(floor.spots(cells) - spot, axis=1) > _SPENT]
    cells = cells[np.argsort(routes.length[tuple(cells.T)], kind="stable")]
    found, reach = [], round(_SIGHT / CELL)
    while len(cells):
        cell = cells[0]
        low = (cell - reach).clip(0)
        window = unknown[low[0] : cell[0] + reach + 1, low[1] : cell[1] + reach + 1]
        _, patches = cv2.connectedComponents(window, connectivity=4)
        x, y = cell - low
        patch = np.argwhere(patches == patches[max(x - 1, 0) : x + 2, max(y - 1, 0) : y + 2].max())
        if (area := len(patch) * CELL**2) > _LEAST:
            close = patch[np.abs(patch - (x, y)).max(axis=1) < reach // 3]
            beyond = floor.spots(low + close.mean(axis=0))
            found.append(Frontier(cell, beyond, area, float(routes.length[tuple(cell)])))
        cells = cells[np.linalg.norm(cells - cell, axis=1) * CELL > _PIECE * (area > _LEAST) + 0.2]
    return found


def _unknown(floor: Floor) -> np.ndarray:
    unknown = (floor.cells == UNKNOWN).astype(np.uint8)
    return cv2.morphologyEx(unknown, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
