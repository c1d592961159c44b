"""The force on a real tool, from a topic."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import WrenchStamped
from rclpy.qos import qos_profile_sensor_data

from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.settings import MoveItSettings
from leo_ros.nodes.waiting import require
from leo_ros.skills.arm import Code, Failure


class Wrist:
    """`turn` gives the rotation from a link's frame to the arm's, as it is now."""

    def __init__(
        self, node: BaseNode, settings: MoveItSettings, turn: Callable[[str], np.ndarray]
    ) -> None:
        self._topic, self._scale, self._turn = settings.force_topic, settings.force_scale, turn
        self._oldest = settings.force_timeout
        self._newest: tuple[float, Any] = -math.inf, None
        self._rotation, self._zero = np.eye(3), np.zeros(3)
        node.create_subscription(WrenchStamped, self._topic, self._on, qos_profile_sensor_data)

    def settle(self) -> None:
        """At rest, before a short motion: awaits a reading, and notes how the sensor is turned."""
        start = time.monotonic()
        require(lambda: self._newest[0] > start, f"No message comes on {self._topic}.")
        self._orient()

    def tare(self) -> None:
        """While the tool touches nothing. Its weight stays the same in the arm's frame."""
        self.settle()
        self._zero = self._zero + self.force()

    def turning_force(self) -> np.ndarray:
        """`force`, during a motion that turns the sensor."""
        self._orient()
        return self.force()

    def force(self) -> np.ndarray:
        """On the tool, in the arm's frame. Never waits; raises Failure if the sensor has failed."""
        heard, message = self._newest
        force = convert.numbers(message.wrench.force)
        if time.monotonic() - heard > self._oldest or not np.isfinite(force).all():
            raise Failure(Code.ARM_FAULT, f"{self._topic} gives no usable force any more.")
        return self._scale * self._rotation @ force - self._zero

    def _orient(self) -> None:
        self._rotation = self._turn(self._newest[1].header.frame_id)

    def _on(self, message: Any) -> None:
        self._newest = time.monotonic(), message
