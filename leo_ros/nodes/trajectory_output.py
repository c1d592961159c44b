"""Has a robot's trajectory controller move it, for a worker's thread.

MoveIt's own execution waits for ever for a controller that has died, and takes no goal after that.
Its parameters still say which controller is meant, and how strictly it is watched.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from control_msgs.action import FollowJointTrajectory
from rclpy.action import ActionClient
from std_msgs.msg import String

from leo_ros.errors import InputError
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.goals import Goal
from leo_ros.nodes.joint_input import JointInput
from leo_ros.nodes.waiting import require, soon
from leo_ros.skills.arm import Code, Failure, Halt

_MANAGER = "moveit_simple_controller_manager"
_PATIENCE = 3.0
"""Seconds for the controller to accept a goal, and to end a canceled one."""


class TrajectoryOutput:
    def __init__(self, node: BaseNode, measured: JointInput, names: Sequence[str]) -> None:
        def option(name: str, default: Any) -> Any:
            return node.parameter(f"trajectory_execution.{name}", default)

        self._node, self._measured, self._names = node, measured, names
        self._action = _controller(node, names)
        self._client = ActionClient(node, FollowJointTrajectory, self._action)
        self._goal: Goal | None = None
        self._tolerance = option("allowed_start_tolerance", 0.01) or math.inf
        self._scaling = option("allowed_execution_duration_scaling", 1.1)
        timed = option("execution_duration_monitoring", True)
        self._margin = option("allowed_goal_duration_margin", 0.5) if timed else math.inf
        node.create_subscription(String, "trajectory_execution_event", self._on_event, 10)

    def joints(self) -> np.ndarray:
        """As measured now. Raises Failure while the last trajectory may still be running."""
        joints = self._measured.next(self._names)
        require(self._stopped, f"{self._action} has not confirmed a stop.")
        return joints

    def execute(self, trajectory: Any, halt: Halt) -> None:
        """Returns at rest."""
        time.sleep(0.1)  # Planning held the GIL, so a stop may still be waiting for the executor.
        require(self._client.server_is_ready, f"No controller serves {self._action}.")
        off = self._measured.latest(trajectory.joint_names) - trajectory.points[0].positions
        if np.abs((off + np.pi) % (2 * np.pi) - np.pi).max() > self._tolerance:
            raise Failure(Code.ARM_FAULT, "The arm has moved since its path was planned.")
        if halt():
            return
        request = FollowJointTrajectory.Goal(trajectory=trajectory)
        goal = self._goal = Goal(self._node, self._client, request)
        try:
            halted = self._watch(goal, halt, trajectory.points[-1].time_from_start)
        finally:
            soon(self._stopped, _PATIENCE)
        self._settle()
        if not halted and goal.reply is None:
            raise Failure(Code.ARM_FAULT, f"{self._action} rejected the trajectory.")
        if not halted and goal.reply.status != GoalStatus.STATUS_SUCCEEDED:
            cause = f"error {goal.reply.result.error_code}. {goal.reply.result.error_string}"
            raise Failure(Code.ARM_FAULT, f"{self._action} ended early, with {cause}".strip())

    def _watch(self, goal: Goal, halt: Halt, duration: Any) -> bool:
        """Until the goal is over or, giving True, until `halt`."""
        sent, began = time.monotonic(), self._node.now()
        allowed = self._scaling * convert.stamp_seconds(duration) + self._margin
        while not goal.over:
            if halt():
                return True
            self._measured.latest(self._names)  # Raises if the driver has gone.
            began = began if goal.accepted else self._node.now()
            unanswered = not goal.accepted and time.monotonic() > sent + _PATIENCE
            if unanswered or not soon(self._client.server_is_ready, 0.1):
                raise Failure(Code.ARM_FAULT, f"{self._action} does not answer.")
            if self._node.now() > began + allowed:
                raise Failure(Code.ARM_FAULT, f"{self._action} took over {allowed:.1f} s.")
            time.sleep(0.01)
        return False

    def _on_event(self, event: Any) -> None:
        if event.data == "stop":  # As MoveIt's own clients send it.
            self._stopped()

    def _stopped(self) -> bool:
        if self._goal:
            self._goal.cancel()
        return not self._goal or self._goal.over

    def _settle(self) -> None:
        before = self.joints()
        for _ in range(40):
            time.sleep(0.05)
            if np.abs(before - (before := self.joints())).max() < 5e-4:
                return
        raise Failure(Code.ARM_FAULT, "The arm does not come to rest.")


def _controller(node: BaseNode, joints: Sequence[str]) -> str:
    """The action that MoveIt would choose: the default before others, then the narrowest."""
    fitting = []
    for name in node.parameter(f"{_MANAGER}.controller_names", None) or ():
        kind, own, default, action = (
            node.parameter(f"{_MANAGER}.{name}.{key}", "")
            for key in ("type", "joints", "default", "action_ns")
        )
        if kind == "FollowJointTrajectory" and set(joints) <= set(own):
            fitting.append((not default, len(own), f"{name}/{action}".rstrip("/")))
    if not fitting:
        raise InputError(
            f"the robot's controller file needs, under {_MANAGER}, one FollowJointTrajectory "
            f"controller with the joints {', '.join(joints)}"
        )
    return min(fitting)[-1]
