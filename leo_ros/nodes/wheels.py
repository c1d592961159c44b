"""The two ways in which the base node moves a robot: its own twists, or goals for Nav2."""

from __future__ import annotations

import numpy as np
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.action import ActionClient
from rclpy.duration import Duration

from leo_ros.errors import LeoError
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.base_sensors import BaseSensors
from leo_ros.nodes.goals import Goal
from leo_ros.nodes.settings import DriveSettings
from leo_ros.skills import driving
from leo_ros.skills.arm import Code
from leo_ros.skills.pilot import Pilot

_SAME_GOAL = (0.2, 0.4)
"""Metres and radians. Nav2 is not interrupted for a goal that has moved less."""


class Twists:
    reached = busy = False

    def __init__(
        self, node: BaseNode, settings: DriveSettings, pilot: Pilot, sensors: BaseSensors
    ) -> None:
        self._node, self._pilot, self._sensors = node, pilot, sensors
        self._kind, self._ticked = base_messages.twist_kind(settings), node.now()
        self._publisher = node.create_publisher(self._kind, settings.cmd_vel_topic, 1)

    def problem(self) -> str:
        """Why nothing would move; empty if something would."""
        topic, own = self._publisher.topic_name, f"geometry_msgs/msg/{self._kind.__name__}"
        if self._publisher.get_subscription_count():
            return ""
        kinds = {each.topic_type for each in self._node.get_subscriptions_info_by_topic(topic)}
        if others := kinds - {own}:
            return f"{topic} is read as {others.pop()}, not {own}; set twist_type"
        return f"nothing subscribes to {topic}"

    def tick(self) -> None:
        before, self._ticked = self._ticked, self._node.now()
        if (twist := self._pilot.tick(self._ticked - before)) is None:
            return
        message = Twist()
        message.linear.x, message.angular.z = map(float, twist)
        if self._kind is TwistStamped:
            header = convert.header(self._ticked, self._sensors.base_frame)
            message = TwistStamped(header=header, twist=message)
        self._publisher.publish(message)

    def close(self) -> None:
        self._publisher.wait_for_all_acked(Duration(seconds=0.5))


class Nav2:
    """Hands over the end of each route. Nav2 finds its own way there, within its own limits."""

    def __init__(
        self, node: BaseNode, settings: DriveSettings, pilot: Pilot, sensors: BaseSensors
    ) -> None:
        try:
            from nav2_msgs.action import NavigateToPose
        except ImportError as error:
            raise LeoError(f"base:=nav2 needs the package nav2_msgs ({error})") from error
        self.reached = False
        """Whether Nav2 has succeeded with the present route."""
        self._pilot, self._sensors, self._kind = pilot, sensors, NavigateToPose
        self._client = ActionClient(node, NavigateToPose, settings.nav2_action)
        self._node, self._name = node, settings.nav2_action
        self._end: np.ndarray | None = None
        self._newest: Goal | None = None
        """Only its result counts: Nav2 aborts a goal that a newer one replaces."""
        self._open: list[Goal] = []

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def problem(self) -> str:
        return "" if self._client.server_is_ready() else f"no server for the action {self._name}"

    def tick(self) -> None:
        pilot = self._pilot
        pilot.watch()
        if problem := self.problem() if self._open else "":
            pilot.abort(Code.NO_BASE, problem)
        if self._newest and self._newest.over:
            self._judge(self._newest)
        if pilot.route is None:
            self._end, self._newest, self.reached = None, None, False
            for goal in self._open:
                goal.cancel()
        else:
            self._head_for(driving.end_of(pilot.route))
        self._open = [goal for goal in self._open if not (goal.over or problem)]

    def close(self) -> None:
        self._client.destroy()

    def _head_for(self, end: np.ndarray) -> None:
        if self._end is None or (driving.apart(end, self._end) > _SAME_GOAL).any():
            # A stamp of zero asks for the newest transform, whenever Nav2 plans again.
            pose = base_messages.stamped(end, convert.header(0, self._sensors.frame_id))
            self._newest = Goal(self._node, self._client, self._kind.Goal(pose=pose))
            self._end, self.reached = end, False
            self._open.append(self._newest)

    def _judge(self, goal: Goal) -> None:
        self._newest = None
        if goal.reply is None:
            self._pilot.abort(Code.BASE_FAULT, "Nav2 rejected the goal.")
        elif goal.reply.status == GoalStatus.STATUS_SUCCEEDED:
            self.reached = True
        elif goal.reply.status == GoalStatus.STATUS_CANCELED:
            self._pilot.abort(Code.BASE_FAULT, "Something else canceled Nav2's goal.")
        else:  # Humble's result has no fields.
            cause = getattr(goal.reply.result, "error_msg", "")
            self._pilot.abort(Code.UNREACHABLE, f"Nav2 aborted the goal. {cause}".strip())
