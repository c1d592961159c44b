"""A goal for a driver's action server, which may die, restart or answer late."""

from __future__ import annotations

import math
import time
import uuid
from typing import Any

from action_msgs.msg import GoalInfo
from action_msgs.srv import CancelGoal
from rclpy.action.client import ActionClient, ClientGoalHandle

from leo_ros.nodes.base import BaseNode

_AGAIN = 1.0
"""Seconds after which a cancel is repeated."""


class Goal:
    """For any thread. The executor makes the calls: rclpy may lose the answer to another's."""

    def __init__(self, node: BaseNode, client: ActionClient, request: Any) -> None:
        self.accepted = self.over = False
        self.reply: Any = None
        """Its status and result. None also once it is over, if it was rejected or lost."""
        self._client, self._later = client, node.executor.create_task
        # With an id of our own, it can be canceled even if its acceptance never comes.
        self._handle = ClientGoalHandle(client, GoalInfo().goal_id, None)
        self._handle.goal_id.uuid = list(uuid.uuid4().bytes)
        self._sent, self._canceled = time.monotonic(), -math.inf
        self._later(self._send, request)

    def cancel(self) -> None:
        """To be called until it is `over`."""
        if self.over or time.monotonic() < self._canceled + _AGAIN:
            return
        if self._canceled == -math.inf or self._client.server_is_ready():
            self._canceled = time.monotonic()
            self._later(self._cancel)

    def _send(self, request: Any) -> None:
        sent = self._client.send_goal_async(request, goal_uuid=self._handle.goal_id)
        sent.add_done_callback(self._on_answer)

    def _cancel(self) -> None:
        # A cancel may overtake a goal that has only just been sent.
        known = self.accepted or time.monotonic() > self._sent + _AGAIN

        def on_answer(future: Any) -> None:
            if known and future.result().return_code == CancelGoal.Response.ERROR_UNKNOWN_GOAL_ID:
                self.over = True  # The server has restarted.

        self._handle.cancel_goal_async().add_done_callback(on_answer)

    def _on_answer(self, future: Any) -> None:
        self.accepted = future.result().accepted
        if not self.accepted:
            self.over = True
            return
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self._canceled > -math.inf:
            self._cancel()

    def _on_result(self, future: Any) -> None:
        self.reply, self.over = future.result(), True
