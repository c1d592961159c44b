"""Turns routes into twists. A pose is (x, y, heading)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.occupancy import Floor
from leo_ros.skills.routes import Route

_THERE, _FACING = 0.08, 0.1
_LOOK_AHEAD = 0.2
_ON_THE_SPOT = 0.6
"""From this angle to the way on, the robot only turns."""
_GUARD = 0.04
"""Between the robot's edge and the middle of a blocked cell."""
_GAIN, _HARD = 3.0, 2.0


@dataclass(frozen=True)
class Limits:
    radius: float = 0.25
    speed: float = 0.3
    acceleration: float = 0.5
    turn_speed: float = 0.8
    turn_acceleration: float = 2.0


def advance(pose: np.ndarray, step: float, angle: float) -> np.ndarray:
    """The pose after a short arc."""
    heading = pose[2] + angle / 2
    return pose + np.array([step * np.cos(heading), step * np.sin(heading), angle])


def matrix(pose: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return np.array([[cos, -sin, 0, pose[0]], [sin, cos, 0, pose[1]], [0, 0, 1, 0], [0, 0, 0, 1]])


def pose_of(transform: np.ndarray) -> np.ndarray:
    return np.array([*transform[:2, 3], np.arctan2(transform[1, 0], transform[0, 0])])


def bearing(pose: np.ndarray, spot: np.ndarray) -> float:
    """How far to turn left to face a spot."""
    x, y = spot - pose[:2]
    return float((np.arctan2(y, x) - pose[2] + np.pi) % (2 * np.pi) - np.pi)


def apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The distance and the angle between two poses."""
    return np.array([np.hypot(*(a - b)[:2]), abs((a[2] - b[2] + np.pi) % (2 * np.pi) - np.pi)])


def moved(route: Route, transform: np.ndarray) -> Route:
    """The route in another level frame."""
    turn, shift = transform[:2, :2].T, transform[:2, 3]
    return Route(route.points @ turn + shift, route.facing @ turn + shift)


def end_of(route: Route) -> np.ndarray:
    """The pose in which a route ends."""
    end = route.points[-1]
    return np.array([*end, bearing(np.array([*end, 0.0]), route.facing)])


def remaining(pose: np.ndarray, route: Route) -> float:
    """Metres from the nearest point of a route to its end."""
    nearest = np.linalg.norm(route.points - pose[:2], axis=1).argmin()
    return float(np.linalg.norm(np.diff(route.points[nearest:], axis=0), axis=1).sum())


def at_end(pose: np.ndarray, route: Route) -> bool:
    return bool(np.linalg.norm(route.points[-1] - pose[:2]) < _THERE)


def arrived(pose: np.ndarray, route: Route) -> bool:
    return at_end(pose, route) and abs(bearing(pose, route.facing)) < _FACING


class Driver:
    """Follows routes within the limits, and stops before what `floor` shows in the way.

    It never reverses, since the camera looks ahead.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.twist = (0.0, 0.0)
        """The last command: metres and radians a second."""
        self.blocked = False

    def stop(self) -> None:
        """For a fault: at once, past the limits of acceleration."""
        self.twist = (0.0, 0.0)

    def steer(
        self, pose: np.ndarray, route: Route | None, floor: Floor, seconds: float
    ) -> tuple[float, float]:
        """The twist for the next `seconds`. Without a route it slows to a halt."""
        limits, (speed, rate) = self.limits, self.twist
        ahead, angle = (0.0, 0.0) if route is None else _pursue(pose, route)
        room = _room(pose, floor, limits)
        self.blocked = ahead > 0 and room < 0.01
        forward = min(_approach(min(ahead, room), limits.acceleration), limits.speed)
        forward *= max(1 - abs(angle) / _ON_THE_SPOT, 0) ** 0.5
        turn = min(_approach(abs(angle), limits.turn_acceleration), limits.turn_speed)
        forward = _ramp(speed, forward, limits.acceleration * seconds)
        # What appears suddenly is braked for harder than the limit allows.
        forward = min(forward, (2 * _HARD * limits.acceleration * room) ** 0.5)
        self.twist = forward, _ramp(rate, turn * np.sign(angle), limits.turn_acceleration * seconds)
        return self.twist


def _pursue(pose: np.ndarray, route: Route) -> tuple[float, float]:
    """The distance left, and the angle to a point a little further on."""
    if at_end(pose, route):
        return 0.0, bearing(pose, route.facing)
    away = np.linalg.norm(route.points - pose[:2], axis=1)
    nearest = int(away.argmin())
    beyond = np.flatnonzero(away[nearest:] > _LOOK_AHEAD)
    aim = nearest + beyond[0] if len(beyond) else -1
    return float(away[nearest:].max()), bearing(pose, route.points[aim])


def _room(pose: np.ndarray, floor: Floor, limits: Limits) -> float:
    """How far the robot can go straight on."""
    reach = limits.radius + _GUARD
    horizon = limits.speed**2 / limits.acceleration + limits.speed / _GAIN
    spots = floor.obstacles(pose[:2], reach + horizon) - pose[:2]
    along, across = (spots @ matrix(pose)[:2, :2]).T
    lane = (along > 0) & (np.abs(across) < reach)
    gaps = along[lane] - np.sqrt(reach**2 - across[lane] ** 2)
    return max(float(gaps.min(initial=np.inf)), 0.0)


def _approach(distance: float, acceleration: float) -> float:
    """The speed from which a halt within `distance` is gentle."""
    return min((distance * acceleration) ** 0.5, _GAIN * distance)


def _ramp(now: float, wanted: float, most: float) -> float:
    return float(np.clip(wanted, now - most, now + most))
