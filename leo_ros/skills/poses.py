"""Tool poses for a move. The tool's z axis points down, its x axis along the object's long side."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from leo_ros.errors import NotFound
from leo_ros.models.recognition import is_hollow
from leo_ros.perception.graph import DIRECTIONS, SceneGraph
from leo_ros.perception.mapping.boxes import upright_box
from leo_ros.perception.oriented import Pose
from leo_ros.skills import pieces

DROP = 0.005
"""Height above its resting place at which an object is let go."""
_CLEARANCE = 0.02
_ROOMY = 0.17
_BLADE = 0.08
"""Room at each end of what may be a tool's handle: depth often misses the blade."""
_GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2), axis=-1).reshape(-1, 2)
_GRID = _GRID[np.argsort(np.linalg.norm(_GRID, axis=1), kind="stable")]


def tool_pose(
    graph: SceneGraph, point: np.ndarray, yaw: float, normal: ArrayLike = (0, 0, 1), turn: float = 0
) -> Pose:
    """From the viewpoint's frame to the scene's. The tool meets `normal`, then turns about z."""
    level = Rotation.from_matrix(graph.scene.viewpoint[:3, :3])
    tilt = Rotation.align_vectors([normal], [(0, 0, 1)])[0]
    turned = Rotation.from_euler("z", turn) * tilt * Rotation.from_euler("xz", [np.pi, yaw])
    return Pose(graph.from_view(point), (level * turned).as_quat())


def resting_place(
    graph: SceneGraph, index: int, placement: str, targets: list[int]
) -> tuple[np.ndarray, float]:
    """Where the middle of the object's underside should be let go, and how far it must turn."""
    if placement in ("in", "on"):
        return _on(graph, index, targets[0])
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
    return np.array([*spots[free.argmax()], ground + DROP]), 0.0


def _on(graph: SceneGraph, index: int, target: int) -> tuple[np.ndarray, float]:
    """The lowest spot within the target's outline; of equals, the least turned and most central.

    The floor of a roomy box is filled from its corners instead, which leaves room for more.
    """
    holding = [target, *(int(i) for i in np.flatnonzero(graph.held[:, target]) if i != index)]
    surface = np.concatenate([graph.points(part) for part in holding])
    middle, size, yaw = _footprint(graph, index, target)
    half, askew = size / 2, graph.yaw(target) - yaw
    turns = (askew + np.radians([0, 90, 30, 45, 60, 120, 135, 150]) + np.pi / 2) % np.pi - np.pi / 2
    # What is large, and as wide as long, may be round: it would roll or tip against a wall.
    options, packing = [], _is_crate(graph, target) and size[1] < max(0.11, 0.8 * size[0])
    handle = packing and size[1] < min(0.035, size[0] / 2) and 0.05 < size[0] < 0.13
    span = half + np.array([_BLADE * handle, 0])
    for turn in (0.0, *turns):
        room = graph.sizes[target, :2] / 2 - np.abs(plane_axes(turn - askew)) @ span - _CLEARANCE
        shifts = _GRID * (1.0 if packing else 0.8) * room.clip(0)
        spots = graph.centers[target, :2] + shifts @ plane_axes(graph.yaw(target)).T
        local = np.abs((surface[:, :2] - spots[:, None]) @ plane_axes(yaw + turn))
        outside = (local - half).max(axis=2)
        # Where the surface was not seen, its nearest seen point stands in: never aim through it.
        beneath = outside <= np.maximum(outside.min(axis=1, keepdims=True), _CLEARANCE / 2)
        floors = np.where(beneath, surface[:, 2], -np.inf).max(axis=1)
        lowest = np.flatnonzero(floors < floors.min() + 0.01)
        on_floor = packing and floors.min() < graph.bottoms[target] + 0.015
        best = lowest[-1 if on_floor else 0]
        cost = floors[best] - 4 * room.clip(max=0).sum() + 0.01 * (turn != 0) + 0.002 * abs(turn)
        spot = spots[best] + plane_axes(turn) @ (graph.centers[index, :2] - middle)
        options.append((cost, np.array([*spot, floors[best] + DROP]), float(turn)))
    return min(options, key=lambda option: option[0])[1:]


def sticks_out(graph: SceneGraph, index: int, target: int) -> bool:
    """Whether an object hangs over the wall of a box that is wide enough for it."""
    room = graph.sizes[target, :2]
    if not (graph.sizes[index, :2] < room - _CLEARANCE).all() or not _is_crate(graph, target):
        return False
    local = (graph.points(index) - graph.centers[target])[:, :2] @ plane_axes(graph.yaw(target))
    return bool((np.abs(local) > room / 2 + 0.004).any(axis=1).mean() > 0.04)


def _is_crate(graph: SceneGraph, index: int) -> bool:
    """Whether it is roomy and rectangular, with walls."""
    if graph.sizes[index, 1] < _ROOMY or not is_hollow(graph.objects[index]):
        return False
    outline = cv2.convexHull(graph.points(index)[:, :2].astype(np.float32))
    return bool(cv2.contourArea(outline) > 0.88 * graph.sizes[index, :2].prod())


def _footprint(graph: SceneGraph, index: int, target: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Centre, sides and heading. What touches the object may be part of it, so it gets room too
    where the target has that much."""
    joined = [i for i in pieces.touching(graph, index) if i != target and not graph.held[i, target]]
    if joined:
        center, size, turn = upright_box(
            np.vstack([*map(graph.points, [index, *joined])]), np.eye(3)
        )
        if (size[:2] < graph.sizes[target, :2]).all() and graph.sizes[target, 1] > _ROOMY:
            return center[:2], size[:2], float(Rotation.from_quat(turn).as_rotvec()[2])
    return graph.centers[index, :2], graph.sizes[index, :2], graph.yaw(index)


def plane_axes(yaw: float) -> np.ndarray:
    """The x and y axes of a frame with that heading, as columns."""
    return np.array([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])
