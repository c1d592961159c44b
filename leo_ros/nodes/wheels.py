"""The two ways in which the base node moves a robot: its own twists, or goals for Nav2."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.action import ActionClient
from rclpy.duration import Duration

from leo_ros.errors import LeoError
from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.base_sensors import BaseSensors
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
        self._name = settings.nav2_action
        self._goal: np.ndarray | None = None
        self._open: dict[int, Any] = {}
        """The handle of each goal that Nav2 has not ended, by its number; None until accepted."""
        self._number = 0

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def problem(self) -> str:
        return "" if self._client.server_is_ready() else f"no server for the action {self._name}"

    def tick(self) -> None:
        pilot = self._pilot
        pilot.watch()
        if self._open and (problem := self.problem()):
            self._open.clear()
            pilot.abort(Code.NO_BASE, problem)
        if pilot.route is None:
            if self._goal is not None:
                self._goal, self.reached = None, False
                for handle in filter(None, self._open.values()):
                    handle.cancel_goal_async()
            return
        goal = driving.end_of(pilot.route)
        if self._goal is None or (driving.apart(goal, self._goal) > _SAME_GOAL).any():
            self._goal, self.reached, self._number = goal, False, self._number + 1
            self._open[self._number] = None
            # A stamp of zero asks for the newest transform, whenever Nav2 plans again.
            pose = base_messages.stamped(goal, convert.header(0, self._sensors.frame_id))
            sent = self._client.send_goal_async(self._kind.Goal(pose=pose))
            sent.add_done_callback(partial(self._on_answer, self._number))

    def close(self) -> None:
        self._client.destroy()

    def _on_answer(self, number: int, future: Any) -> None:
        if not (handle := future.result()).accepted:
            self._end(number, Code.BASE_FAULT, "Nav2 rejected the goal.")
            return
        self._open[number] = handle
        handle.get_result_async().add_done_callback(partial(self._on_result, number))
        if self._goal is None:  # It was given up before Nav2 answered.
            handle.cancel_goal_async()

    def _on_result(self, number: int, future: Any) -> None:
        reply = future.result()
        if reply.status == GoalStatus.STATUS_SUCCEEDED:
            self._end(number, Code.DONE, "")
        elif reply.status == GoalStatus.STATUS_CANCELED:
            self._end(number, Code.BASE_FAULT, "Something else canceled Nav2's goal.")
        else:  # Humble's result has no fields.
            cause = getattr(reply.result, "error_msg", "")
            self._end(number, Code.UNREACHABLE, f"Nav2 aborted the goal. {cause}".strip())

    def _end(self, number: int, code: Code, message: str) -> None:
        self._open.pop(number, None)
        if number != self._number or self._goal is None:
            return  # Nav2 aborts a goal that a newer one replaces.
        self.reached = code == Code.DONE
        if not self.reached:
            self._pilot.abort(code, message)
