"""Planar poses, routes, twists and occupancy maps to ROS messages and back."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid, Path

from leo_ros.errors import InputError
from leo_ros.nodes import convert
from leo_ros.nodes.settings import WheelSettings
from leo_ros.perception.occupancy import CELL, FREE, UNKNOWN, Floor
from leo_ros.skills.routes import Route


def pose_to_message(pose: np.ndarray) -> Any:
    return convert.pose((*pose[:2], 0), (0, 0, math.sin(pose[2] / 2), math.cos(pose[2] / 2)))


def pose_from_message(message: Any) -> np.ndarray:
    """x, y and heading. The heading is NaN if the quaternion is no rotation."""
    x, y, z, w = quaternion = convert.numbers(message.orientation)
    heading = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    unit = abs(quaternion @ quaternion - 1) < 0.02
    return np.array([message.position.x, message.position.y, heading if unit else math.nan])


def stamped(pose: np.ndarray, header: Any) -> Any:
    return PoseStamped(header=header, pose=pose_to_message(pose))


def path(route: Route | None, header: Any) -> Any:
    """Every fourth point and the last, which is enough to draw it."""
    points = () if route is None else [*route.points[:-1:4], route.points[-1]]
    return Path(header=header, poses=[stamped(np.array([*at, 0]), header) for at in points])


def read_route(command: Any) -> Route:
    points, facing = np.array(command.points), np.array(command.facing)
    if not points.size or points.size % 2 or not (np.abs([*points, *facing]) < 1e8).all():
        raise InputError("a route is one or more finite pairs of x and y")
    return Route(points.reshape(-1, 2), facing)


def twist_kind(settings: WheelSettings) -> Any:
    return TwistStamped if settings.stamped else Twist


def floor_to_message(floor: Floor, header: Any, heights: bool = False) -> Any:
    """With `heights` the cells go as they are, which only our own nodes understand."""
    grid = OccupancyGrid(header=header)
    grid.info.resolution, grid.info.origin = CELL, pose_to_message(np.array([*floor.origin, 0]))
    grid.info.width, grid.info.height = floor.cells.shape
    values = np.full(256, 100, np.int8)
    values[[UNKNOWN, FREE]] = -1, 0
    grid.data = convert.flat(
        "b", floor.cells.T.astype(np.int8) if heights else values[floor.cells.T]
    )
    return grid


def floor_from_message(grid: Any) -> Floor:
    """Of a grid that `floor_to_message` made with `heights`."""
    values = np.frombuffer(grid.data, np.uint8).reshape(grid.info.height, grid.info.width).T
    return Floor(values.copy(), convert.numbers(grid.info.origin.position)[:2])
