"""Tool poses for a move. The tool's z axis points down, its x axis along the object's long side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import NotFound
from leo_ros.perception.graph import DIRECTIONS, SceneGraph

_DROP = 0.005
"""Height above its resting place at which an object is let go."""
_CLEARANCE = 0.02
_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2), axis=-1).reshape(-1, 2)
_GRID = _GRID[np.argsort(np.linalg.norm(_GRID, axis=1), kind="stable")]


@dataclass(frozen=True, eq=False)
class Pose:
    position: np.ndarray
    orientation: np.ndarray
    """Quaternion, x y z w."""


def tool_pose(graph: SceneGraph, point: np.ndarray, yaw: float) -> Pose:
    """From the viewpoint's frame to the scene's."""
    level = Rotation.from_matrix(graph.scene.viewpoint[:3, :3])
    return Pose(graph.from_view(point), (level * Rotation.from_euler("xz", [np.pi, yaw])).as_quat())


def pick_point(graph: SceneGraph, index: int) -> np.ndarray:
    """The middle of the uncovered surface that a tool meets, coming down near the centre."""
    points = graph.points(index)
    for load in np.flatnonzero(graph.held[:, index]):
        free = (
            np.linalg.norm(points[:, :2] - graph.centers[load, :2], axis=1) > graph.bulk[load] / 2
        )
        points = points[free] if free.any() else points
    off_centre = np.linalg.norm(points[:, :2] - graph.centers[index, :2], axis=1)
    column = points[off_centre <= off_centre.min() + graph.sizes[index, 1] / 4]
    top = column[column[:, 2] >= np.quantile(column[:, 2], 0.9) - 0.004]
    return top[np.linalg.norm(top - top.mean(axis=0), axis=1).argmin()]


def resting_place(graph: SceneGraph, index: int, placement: str, targets: list[int]) -> np.ndarray:
    """Where the middle of the object's underside should be when it is let go."""
    if placement in ("in", "on"):
        return _on(graph, index, targets[0]) + np.array([0, 0, _DROP])
    anchors = targets or [index]
    middle = graph.centers[anchors, :2].mean(axis=0)
    reach = graph.radii[anchors[0]] + graph.bulk[index] / 2 + 1.5 * _CLEARANCE
    if placement in DIRECTIONS:
        spots = middle + reach * (DIRECTIONS[placement] + 0.5 * _GRID)
    else:
        spots = middle + reach * _GRID * {"between": 0.5, "near": 1.5, "table": 4}[placement]
    others = np.arange(len(graph.objects)) != index
    room = np.linalg.norm(spots[:, None] - graph.centers[others, :2], axis=2) - graph.radii[others]
    free = (room > graph.bulk[index] / 2 + _CLEARANCE).all(axis=1)
    if not free.any():
        raise NotFound("I see no free space there.")
    ground = graph.bottoms[[anchors[0], *np.flatnonzero(graph.held[anchors[0]])]].min()
    return np.array([*spots[free.argmax()], ground + _DROP])


def _on(graph: SceneGraph, index: int, target: int) -> np.ndarray:
    """The lowest spot of the target, and of what it holds already; the most central of equals."""
    play = np.maximum(graph.sizes[target, :2] / 2 - 0.8 * graph.bulk[index], 0)
    turn = Rotation.from_euler("z", graph.yaw(target)).as_matrix()[:2, :2]
    spots = graph.centers[target, :2] + (_GRID * play * 0.7) @ turn.T
    holding = [target, *(load for load in np.flatnonzero(graph.held[:, target]) if load != index)]
    surface = np.concatenate([graph.points(part) for part in holding])
    away = np.linalg.norm(spots[:, None] - surface[:, :2], axis=2)
    beneath = away < np.linalg.norm(graph.sizes[index, :2]) / 2
    # Where the surface was not seen, its nearest seen point stands in: never aim through it.
    beneath[np.arange(len(spots)), away.argmin(axis=1)] = True
    floors = np.where(beneath, surface[:, 2], -np.inf).max(axis=1)
    best = (floors < floors.min() + 0.01).argmax()
    return np.array([*spots[best], floors[best]])
