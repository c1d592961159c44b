"""Opens and closes a real tool, and says whether it holds something."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from rclpy.action import ActionClient
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool
from std_srvs.srv import SetBool

from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.goals import Goal
from leo_ros.nodes.settings import MoveItSettings
from leo_ros.nodes.waiting import require, soon
from leo_ros.skills.arm import Code, Failure

_TIMEOUT = 10.0
_SETTLE = 1.5
"""Seconds for a vacuum to build up or to go."""
_THINNEST = 0.003
_LOOSE = 0.004


class Switch:
    """A tool that a SetBool service turns on, with a sensor that keeps publishing a Bool."""

    def __init__(self, node: BaseNode, settings: MoveItSettings) -> None:
        self._name, self._sensor = settings.gripper_name, settings.grip_sensor
        self._client = node.create_client(SetBool, self._name)
        self._on, self._reading, self._heard = False, False, -math.inf
        if self._sensor != "none":
            node.create_subscription(Bool, self._sensor, self._on_reading, qos_profile_sensor_data)

    def check(self) -> None:
        require(self._client.service_is_ready, f"No node serves {self._name}.")

    def close(self) -> None:
        self._set(True)
        soon(self.holding, _SETTLE)

    def open(self, width: float) -> None:
        self._set(False)
        require(lambda: not self.holding(), "The tool does not let go.", _SETTLE)

    def holding(self) -> bool:
        if self._sensor == "none":
            return self._on
        recent = time.monotonic() - 0.2
        require(lambda: self._heard > recent, f"No message comes on {self._sensor}.")
        return self._reading

    def _set(self, on: bool) -> None:
        self.check()
        self._on |= on  # A call that fails may still have had its effect.
        call = self._client.call_async(SetBool.Request(data=on))
        require(call.done, f"{self._name} did not answer.", _TIMEOUT)
        if not (reply := call.result()).success:
            raise Failure(Code.ARM_FAULT, f"{self._name} refused: {reply.message}")
        self._on = on

    def _on_reading(self, message: Bool) -> None:
        self._reading, self._heard = message.data, time.monotonic()


class Fingers:
    """A gripper behind one of control_msgs' actions. `joint` gives a joint's position by name."""

    def __init__(
        self,
        node: BaseNode,
        settings: MoveItSettings,
        opening: float,
        joint: Callable[[str], float],
    ) -> None:
        self._node, self._settings, self._opening, self._joint = node, settings, opening, joint
        self._action = getattr(import_module("control_msgs.action"), settings.gripper_type)
        self._client = ActionClient(node, self._action, settings.gripper_name)
        self._closed: bool | None = None
        """None until the first command: the fingers may be on something from before the start."""

    def check(self) -> None:
        name = self._settings.gripper_name
        require(self._client.server_is_ready, f"No {self._settings.gripper_type} at {name}.")

    def close(self) -> None:
        self._closed = True
        self._command(0.0)  # A controller may abort when it stalls, so the gap is what counts.
        time.sleep(0.2)

    def open(self, width: float) -> None:
        width, sensed = min(width, self._opening), self._settings.grip_sensor != "none"
        held = self._gap() if sensed and self._closed else math.inf
        if not self._command(width).reached_goal:
            # In a bowl the fingers may meet its wall. Then it is enough that they have let go.
            if not sensed or (gap := self._gap()) < min(width - 0.005, held + _LOOSE):
                raise Failure(Code.ARM_FAULT, "The gripper did not open.")
            self._command(gap - _LOOSE / 2)  # Pressed against the wall, they would lift the bowl.
        self._closed = False

    def holding(self) -> bool:
        if self._settings.grip_sensor == "none":
            return bool(self._closed)
        return is_gripping(self._closed, self._gap(), self._opening)

    def _gap(self) -> float:
        shut, wide = self._settings.gripper_closed, self._settings.gripper_open
        return (self._joint(self._settings.grip_sensor) - shut) / (wide - shut) * self._opening

    def _command(self, width: float) -> Any:
        self.check()
        settings, goal = self._settings, self._action.Goal()
        shut, wide = settings.gripper_closed, settings.gripper_open
        position = shut + (wide - shut) * width / self._opening
        if settings.gripper_type == "GripperCommand":
            goal.command.position, goal.command.max_effort = position, settings.gripper_effort
        else:
            goal.command.position, goal.command.effort = [position], [settings.gripper_effort]
        sent = Goal(self._node, self._client, goal)
        if not soon(lambda: sent.over, _TIMEOUT):
            sent.cancel()  # Or the fingers would move whenever their controller wakes.
            raise Failure(Code.ARM_FAULT, f"{settings.gripper_name} did not answer.")
        if sent.reply is None:
            raise Failure(Code.ARM_FAULT, f"{settings.gripper_name} rejected the command.")
        return sent.reply.result


def is_gripping(closed: bool | None, gap: float, opening: float) -> bool:
    """Fingers that were never commanded count as gripping if they stand part of the way open."""
    if closed is None:
        return _THINNEST < gap < 0.85 * opening
    return closed and gap > _THINNEST
