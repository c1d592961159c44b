"""From where on the floor a thing is reached, and from where it is seen well."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from leo_ros.perception.occupancy import BLOCKED, CELL, FREE, Floor
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills.routes import Routes, distances

_FARTHEST = 1.5
"""From a robot's middle to its target's edge, where it cannot come nearer."""
_OPAQUE = 5.0
"""How much further it counts to look through a cell that is not free."""
_WALL = 1.25
"""What is this high cannot be looked over."""
_SMEAR = 0.2
"""Metres of blocked floor beside a thing that may still be the thing."""
_ANGLES = np.radians(np.arange(0, 360, 10))
_SIDES = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SAME_SIDE = np.cos(np.radians(45))


def reach(target: SceneObject, scene: Scene, floor: Floor) -> np.ndarray:
    """How far each cell is from the target, where a wall between them makes it too far."""
    clear, middle = floor.cells == FREE, tuple(floor.index(target.center[:2]))
    for item in scene.objects:  # One looks over the table that it stands on.
        under = np.linalg.norm((item.center - target.center)[:2]) < item.size[0]
        if under and item.center[2] < target.center[2] and (own := _outline(item, floor))[middle]:
            clear |= own
    own, tall = _outline(target, floor), walls(floor)
    if target.center[2] + target.size[2] / 2 > _WALL - 0.15:
        tall &= ~widened(own)
    tall, cost = widened(tall), np.where(clear, 1.0, _OPAQUE)
    # Drift can smear an object through the wall behind it. What hangs on one has no part outside.
    count, parts = cv2.connectedComponents((own & ~tall).astype(np.uint8), connectivity=4)
    if count > 1:
        own, cost[tall] = parts == 1 + np.bincount(parts.ravel())[1:].argmax(), np.inf
    return distances(cost, np.argwhere(own), _FARTHEST)


def vantage(
    own: np.ndarray, size: float, routes: Routes, tried: Sequence[np.ndarray], chance: float
) -> np.ndarray | None:
    """A cell from which all of a thing is in view, on another side than the spots `tried`.

    `own` marks the thing's cells. Its front is taken to be a broad side, with open floor before it.
    The less `chance` it has of being the goal, the less way a better view is worth.
    """
    floor = routes.floor
    spots = floor.spots(np.argwhere(own))
    middle, best = spots.mean(axis=0), min(0.8 + 1.1 * size, 3.0)
    steps = np.arange(0, 1.15 * best, CELL / 2)
    cells = floor.index(middle + _SIDES[:, None] * steps[:, None])
    rays = cells[..., 0], cells[..., 1]
    # The thing reaches a little beyond its cells, but less far than through a wall.
    beyond = ~own[rays] & (floor.cells[rays] != FREE)
    clear = beyond.cumsum(axis=1) * CELL / 2 < _SMEAR
    clear &= (beyond & ~widened(own, 5)[rays]).cumsum(axis=1) == 0
    openness = uniform_filter1d(clear[:, steps < 0.7 * best].mean(axis=1), 13, mode="wrap")
    breadth = np.ptp(spots @ (_SIDES[:, ::-1] * (1, -1)).T, axis=0) + CELL
    unhidden = uniform_filter1d(clear.astype(float), 5, axis=0, mode="wrap")
    worth = (
        (openness + 2 * breadth / breadth.max())[:, None] + unhidden - 2 * np.abs(steps / best - 1)
    )
    worth += 0.5 * routes.airy[rays] - (0.1 + 0.03 / chance) * routes.length[rays]
    worth[~(clear & routes.roomy[rays] & (steps > 0.7 * best))] = -np.inf
    for spot in tried:
        worth[_SIDES @ (spot - middle) > _SAME_SIDE * np.linalg.norm(spot - middle)] = -np.inf
    return cells.reshape(-1, 2)[worth.argmax()] if np.isfinite(worth.max()) else None


def boxes(objects: Iterable[SceneObject], floor: Floor) -> np.ndarray:
    """The cells under the objects' boxes."""
    under = np.zeros_like(floor.cells)
    for item in objects:
        yaw = 2 * np.arctan2(*item.orientation[2:])
        box = item.center[:2].tolist(), item.size[:2].tolist(), float(np.degrees(yaw))
        corners = cv2.boxPoints(box)
        cv2.fillConvexPoly(under, floor.index(corners)[:, ::-1].astype(np.int32), 1)
    return under > 0


def walls(floor: Floor) -> np.ndarray:
    return floor.cells >= BLOCKED + _WALL / CELL


def widened(mask: np.ndarray, cells: int = 1) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)) > 0


def _outline(item: SceneObject, floor: Floor) -> np.ndarray:
    hull = cv2.convexHull(floor.index(item.points[:, :2])[:, ::-1].astype(np.int32))
    return cv2.fillConvexPoly(np.zeros_like(floor.cells), hull, 1) > 0
