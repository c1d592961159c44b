"""Follows leo/arm/state: whether there is an arm, whether it moves, and where its body is."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from leo_ros import msg
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.sensors import body
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.transforms import MissingTransform, TransformBuffer

SILENCE = 10.0
"""Seconds after which an arm node counts as gone. MoveIt silences one while it plans."""


class ArmInput:
    def __init__(self, node: BaseNode) -> None:
        self._state, self._heard = msg.ArmState(), -math.inf
        node.create_subscription(msg.ArmState, "leo/arm/state", self._on_state, latched())

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heard < SILENCE

    @property
    def moving(self) -> bool:
        return self.alive and self._state.moving

    @property
    def frame_id(self) -> str:
        return str(self._state.header.frame_id)

    def is_still_at(self, stamp: float) -> bool:
        since = convert.stamp_seconds(self._state.still_since)
        return not self.alive or (not self._state.moving and stamp > since)

    def body(self, transforms: TransformBuffer, capture: Capture) -> np.ndarray | None:
        """Its capsules in the frame of the capture's results, if a transform leads there."""
        if not (self.alive and self._state.body):
            return None
        target = capture.world_frame or capture.sensor_frame
        try:
            matrix = transforms.lookup(target, self._state.header.frame_id, capture.stamp)
        except MissingTransform:
            return None
        return body.moved(np.reshape(self._state.body, (-1, 7)), matrix)

    def _on_state(self, message: Any) -> None:
        self._state, self._heard = message, time.monotonic()
