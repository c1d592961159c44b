"""Follows leo/base/state: whether there is a base, and what it does."""

from __future__ import annotations

import math
import time
from typing import Any

from leo_ros import msg
from leo_ros.nodes.base import BaseNode

SILENCE = 1.0
"""Seconds after which a base node counts as gone."""


class BaseInput:
    def __init__(self, node: BaseNode, silence: float = SILENCE) -> None:
        self.state = msg.BaseState()
        self._heard, self._silence = -math.inf, silence
        node.create_subscription(msg.BaseState, "leo/base/state", self._on_state, 1)

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heard < self._silence

    @property
    def driving(self) -> bool:
        return self.alive and self.state.driving

    def _on_state(self, message: Any) -> None:
        self.state, self._heard = message, time.monotonic()
