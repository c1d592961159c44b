"""A robot's joint positions, for a worker's thread.

MoveIt's own wait for them keeps the GIL: for ever, if simulated time stands still.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.waiting import require

_SILENCE = 2.0
"""Seconds after which a joint's driver counts as gone."""


class _Reading(NamedTuple):
    position: float = math.nan
    stamp: float = math.nan
    heard: float = -math.inf


class JointInput:
    def __init__(self, node: BaseNode) -> None:
        self._readings: dict[str, _Reading] = {}
        self._node, self._topic = node, node.resolve_topic_name("joint_states")
        node.create_subscription(JointState, "joint_states", self._on, qos_profile_sensor_data)

    def await_driver(self) -> None:
        """Needs no executor."""
        while not self._node.count_publishers(self._topic):
            waiting = f"waiting for the robot's driver: no publisher on {self._topic}"
            self._node.get_logger().warning(waiting, throttle_duration_sec=10.0)
            time.sleep(0.2)

    def latest(self, names: Sequence[str]) -> np.ndarray:
        """Never waits. Raises Failure if they have stopped coming."""
        return self._since(time.monotonic() - _SILENCE, names, 0.0)

    def next(self, names: Sequence[str]) -> np.ndarray:
        """As measured after this call."""
        return self._since(time.monotonic(), names, _SILENCE)

    def _since(self, start: float, names: Sequence[str], seconds: float) -> np.ndarray:
        def is_new(name: str) -> bool:
            return self._readings.get(name, _Reading()).heard > start

        fault = f"{self._topic} gives no new position of {', '.join(names)}."
        require(lambda: all(map(is_new, names)), fault, seconds)
        return np.array([self._readings[name].position for name in names])

    def _on(self, message: Any) -> None:
        stamp, now = convert.stamp_seconds(message.header.stamp), time.monotonic()
        for name, position in zip(message.name, message.position, strict=False):
            # A driver that has lost its robot may repeat its last message.
            if math.isfinite(position) and stamp != self._readings.get(name, _Reading()).stamp:
                self._readings[name] = _Reading(position, stamp, now)
