"""A simulated arm's controllers, with the actions of those in ros2_controllers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from control_msgs.action import FollowJointTrajectory, GripperCommand
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from scipy.interpolate import CubicHermiteSpline

from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.sim.ur5 import LAG
from leo_ros.sim.world import World

_LATE = 0.5
"""Seconds after its end by which a trajectory's last point must be reached."""
_NEAR, _FINGER_NEAR = 0.005, 0.001
_STALLED = 0.3
"""Seconds after which fingers that stand still have met something."""


@dataclass
class _Goal:
    handle: Any
    began: float
    step: Callable[[float], bool | None]
    """Takes the seconds since then. Returns whether the goal is met, once it has ended."""
    ended: Future


class _Controller:
    """Drives servos from `update`. A new goal ends the last; a canceled one holds its place."""

    action: Any

    def __init__(self, node: BaseNode, name: str, world: World, joints: Sequence[str]) -> None:
        self._node, self._world, self._joints = node, world, list(joints)
        # In a world, the arm's joints come first, and each has a servo.
        self._at = [world.model.joint(joint).id for joint in joints]
        self._goal: _Goal | None = None
        ActionServer(
            node,
            self.action,
            name,
            self._execute,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=lambda goal: (
                GoalResponse.ACCEPT if self._admits(goal) else GoalResponse.REJECT
            ),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )

    def update(self) -> None:
        """Before each step of the world."""
        if (goal := self._goal) is None:
            return
        if goal.handle.is_cancel_requested:
            self._world.data.ctrl[self._at] = self._positions()
            self._end(False)
        elif (met := goal.step(self._world.time - goal.began)) is not None:
            self._end(met)

    def _positions(self) -> np.ndarray:
        return self._world.data.qpos[self._at]

    def _end(self, met: bool) -> None:
        if self._goal:
            self._goal.ended.set_result(met)
        self._goal = None

    async def _execute(self, handle: Any) -> Any:
        self._end(False)
        ended = Future(executor=self._node.executor)
        self._goal = _Goal(handle, self._world.time, self._begin(handle.request), ended)
        if met := await ended:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
            return self.action.Result()
        else:
            handle.abort()
        return self._result(met)

    def _admits(self, request: Any) -> bool:
        raise NotImplementedError

    def _begin(self, request: Any) -> Callable[[float], bool | None]:
        raise NotImplementedError

    def _result(self, met: bool) -> Any:
        raise NotImplementedError


class TrajectoryController(_Controller):
    """Starts at once. Takes all joints, with positions and velocities, ending at rest."""

    action = FollowJointTrajectory

    def _admits(self, request: Any) -> bool:
        try:
            return bool(np.abs(self._spline(request.trajectory)[1]).max() < 1e-6)
        except (ValueError, IndexError):
            return False

    def _begin(self, request: Any) -> Callable[[float], bool | None]:
        spline = self._spline(request.trajectory)[0]
        end = spline.x[-1]

        def step(seconds: float) -> bool | None:
            at = min(seconds, end)
            self._world.data.ctrl[self._at] = spline(at) + LAG * spline(at, 1)
            if seconds >= end and np.abs(self._positions() - spline(end)).max() < _NEAR:
                return True
            return None if seconds < end + _LATE else False

        return step

    def _result(self, met: bool) -> Any:
        result = self.action.Result
        return result(error_code=result.SUCCESSFUL if met else result.GOAL_TOLERANCE_VIOLATED)

    def _spline(self, trajectory: Any) -> tuple[CubicHermiteSpline, np.ndarray]:
        """From where the arm is; and the velocities at its end."""
        order = [trajectory.joint_names.index(joint) for joint in self._joints]
        knots = [(0.0, self._positions(), np.zeros(len(order)))]
        for point in trajectory.points:
            if seconds := convert.stamp_seconds(point.time_from_start):
                knots.append(
                    (seconds, np.take(point.positions, order), np.take(point.velocities, order))
                )
        if len(knots) == 1 and trajectory.points:  # MoveIt's plan for an arm that is there already.
            knots.append((LAG, *knots[0][1:]))
        return CubicHermiteSpline(*zip(*knots, strict=True)), knots[-1][2]


class GripperController(_Controller):
    """Like the real one by default, it aborts when the fingers stall, and squeezes on."""

    action = GripperCommand

    def _admits(self, request: Any) -> bool:
        return bool(np.isfinite(request.command.position))

    def _begin(self, request: Any) -> Callable[[float], bool | None]:
        self._world.data.ctrl[self._at] = wanted = request.command.position
        moved = 0.0

        def step(seconds: float) -> bool | None:
            nonlocal moved
            if abs(self._positions()[0] - wanted) < _FINGER_NEAR:
                return True
            if abs(self._world.data.qvel[self._at[0]]) > 0.001:
                moved = seconds
            return None if seconds < moved + _STALLED else False

        return step

    def _result(self, met: bool) -> Any:
        position = float(self._positions()[0])
        return self.action.Result(position=position, reached_goal=met, stalled=not met)
