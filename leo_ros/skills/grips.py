"""Where to take hold of an object. Results are in the viewpoint's frame."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from leo_ros.errors import NotFound
from leo_ros.perception.graph import SceneGraph
from leo_ros.skills.poses import plane_axes
from leo_ros.skills.tools import Gripper, Suction

_STEEPEST = np.cos(np.radians(35))
"""A suction cup is tilted at most this far."""
_LEVEL = np.cos(np.radians(6))
_PLAY = 0.003
"""The least gap between an open finger and anything."""
_FRICTION = 0.5
"""The steepest slope of a side against the fingers' pads."""
_TIP = 0.004
"""How far the fingertips stay above what the object stands on."""


class NoGrip(NotFound):
    """The tool cannot take the object where it lies."""


@dataclass(frozen=True, eq=False)
class Grip:
    point: np.ndarray
    yaw: float
    normal: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]))
    """The side from which the tool comes."""
    width: float = 0.0
    """How far the fingers open before they close."""


def suction(graph: SceneGraph, index: int, tool: Suction, attempt: int = 0) -> Grip:
    """Flat, open surface near the middle. Each further `attempt` takes the next best spot."""
    points = graph.points(index)
    spots = points[:: len(points) // 400 + 1]
    away, nearest = KDTree(points).query(spots, [*range(1, min(len(points), 24) + 1)])
    inside = away <= np.maximum(1.3 * tool.radius, away[:, :10].max(axis=1, keepdims=True))
    weights = (inside / inside.sum(axis=1, keepdims=True))[..., None]
    middles = (points[nearest] * weights).sum(axis=1)
    offsets = points[nearest] - middles[:, None]
    spreads, axes = np.linalg.eigh((offsets * weights).swapaxes(1, 2) @ offsets)
    normals = axes[..., 0] * np.where(axes[:, 2:, 0] < 0, -1, 1)
    above = np.concatenate([points, _neighbours(graph, index, tool.radius)])
    columns = KDTree(above[:, :2]).query_ball_point(spots[:, :2], tool.radius)
    covered = np.array([above[column, 2].max() for column in columns]) > spots[:, 2] + 0.012
    cost = (
        np.linalg.norm(spots[:, :2] - graph.centers[index, :2], axis=1)
        + 10 * np.sqrt(spreads[:, 0].clip(0))  # rough
        + 2 * np.linalg.norm(middles - spots, axis=1)  # at an edge
        + 0.4 * (1 - normals[:, 2])
        + (normals[:, 2] < _STEEPEST)
        + 2 * covered
    )
    best = _choose(cost, spots, attempt, 1.5 * tool.radius)
    normal = normals[best]
    spot = spots[best] - normal * ((spots[best] - middles[best]) @ normal)  # less its noise
    if not _STEEPEST <= normal[2] < _LEVEL:
        return Grip(spot, graph.yaw(index))
    return Grip(spot, graph.yaw(index), normal)


def antipodal(graph: SceneGraph, index: int, tool: Gripper, attempt: int = 0) -> Grip:
    """From above, on two sides that face each other, with room for both fingers."""
    own = graph.points(index)
    others = _neighbours(graph, index, tool.opening)
    half = tool.finger_width / 2
    found: list[tuple[float, Grip]] = []
    for yaw in graph.yaw(index) + np.radians(np.arange(0, 180, 10)):
        axes = plane_axes(yaw)
        along, across = ((own[:, :2] - graph.centers[index, :2]) @ axes).T
        around = (others[:, :2] - graph.centers[index, :2]) @ axes
        for shift in np.arange(-4, 5) * max(0.005, graph.sizes[index, 0] / 12):
            band = np.abs(along - shift) < half + _PLAY
            if band.sum() < 6:
                continue
            height = max(graph.bottoms[index] + _TIP, own[band, 2].max() - tool.depth + 0.006)
            band &= own[:, 2] > height - _PLAY
            halves = [across[band & side] for side in (along < shift, along >= shift)]
            if min(map(len, halves)) < 2:
                continue
            low, high = across[band].min(), across[band].max()
            middle, width = (low + high) / 2, high - low
            slopes = np.array([f(halves[1]) - f(halves[0]) for f in (np.min, np.max)]) / half
            beside = (np.abs(around[:, 0] - shift) < half + _PLAY) & (others[:, 2] > height - _PLAY)
            room = np.abs(around[beside, 1] - middle).min(initial=1.0) - tool.finger_thickness
            opening = min(tool.opening, width + 0.04, 2 * (room - _PLAY))
            under_palm = np.linalg.norm(around - (shift, middle), axis=1) < 0.7 * tool.opening
            blocked = (others[under_palm, 2] > height + tool.depth - _PLAY).any()
            if blocked or opening < width + 2 * _PLAY or np.abs(slopes).max() > _FRICTION:
                continue
            cost = np.hypot(shift, middle) + 0.03 * np.abs(slopes).sum() + 0.2 * width
            point = np.array([*(graph.centers[index, :2] + axes @ (shift, middle)), height])
            found.append((cost + max(0.02 + width - opening, 0), Grip(point, yaw, width=opening)))
    if not found:
        raise NoGrip(f"I see no way to close the fingers round the {graph.objects[index].label}.")
    costs, grips = zip(*found, strict=True)
    places = [[*g.point, 0.01 * np.cos(2 * g.yaw), 0.01 * np.sin(2 * g.yaw)] for g in grips]
    return grips[_choose(np.array(costs), np.array(places), attempt, 0.01)]


def _neighbours(graph: SceneGraph, index: int, reach: float) -> np.ndarray:
    close = graph.distances[index] < (graph.bulk + graph.bulk[index]) / 2 + reach
    close[index] = False
    return np.concatenate([np.zeros((0, 3)), *map(graph.points, np.flatnonzero(close).tolist())])


def _choose(cost: np.ndarray, places: np.ndarray, attempt: int, apart: float) -> int:
    """The cheapest, after a penalty round each that an earlier attempt took."""
    for _ in range(attempt):
        cost = cost + 0.5 * (np.linalg.norm(places - places[cost.argmin()], axis=1) < apart)
    return int(cost.argmin())
