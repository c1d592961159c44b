"""The agent's end of the base node."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from leo_ros import msg
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.base_input import BaseInput
from leo_ros.nodes.waiting import soon
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.routes import Route
from leo_ros.srv import ClaimBase

_BEAT = 0.05
_PATIENCE = 5.0
"""Seconds for the base node to be found, to be heard again, or to come to rest."""


class RemoteBase:
    """The heartbeat comes from the executor, which also ends the goal: the model may be busy."""

    def __init__(self, node: BaseNode) -> None:
        self.state = msg.BaseState()
        """The newest that is about this goal."""
        self.ended = threading.Event()
        self._failure: Failure | None = None
        self._command: Any = None
        self._check: Callable[[], None] = lambda: None
        self._confirmed = False
        """Whether leo/base/state has shown this claim yet."""
        self._lock = threading.Lock()
        self._input = BaseInput(node, _PATIENCE)
        self._client = node.create_client(ClaimBase, "leo/base/claim")
        self._commands = node.create_publisher(msg.BaseCommand, "leo/base/command", 1)
        node.every(_BEAT, self._beat)

    @property
    def present(self) -> bool:
        heard = self._commands.get_subscription_count()
        return bool(self._input.alive and heard and self._client.service_is_ready())

    @property
    def reached(self) -> bool:
        """Whether Nav2 counts the last route as driven."""
        return bool(self.state.reached and self.state.reached == self._command.route)

    @contextmanager
    def claimed(self, check: Callable[[], None]) -> Iterator[None]:
        """Has the base for one goal, until `check` raises Failure. Ends with the base at rest."""
        self.state, self._failure, self._check = self._claim(check), None, check
        self._confirmed = False
        self.ended.clear()
        self._command = msg.BaseCommand(claim=self.state.claim)
        try:
            yield
        except Failure:
            self.require()  # What ended the goal, and not the wait that it cut short.
            raise
        finally:
            self.halt()
            soon(self._is_at_rest, _PATIENCE)
            with self._lock:
                self._command = None

    def require(self) -> None:
        if self._failure:
            raise self._failure

    def follow(self, route: Route) -> None:
        """`route` is in the odometry's frame."""
        with self._lock:
            self.require()
            command = self._command
            command.route, command.frame_id = command.route + 1, self.state.header.frame_id
            command.points, command.facing = convert.flat("d", route.points), route.facing.tolist()
            self._commands.publish(command)

    def halt(self, failure: Failure | None = None) -> None:
        """From any thread. The base then makes no further motion for this goal."""
        with self._lock:
            if self._command:
                self._failure, self._command.halt = self._failure or failure, True
                self.ended.set()
                self._commands.publish(self._command)

    def _is_at_rest(self) -> bool:
        ended = self.state.status.code != msg.Status.OK and not self.state.driving
        return ended or not self._input.alive

    def _claim(self, check: Callable[[], None]) -> Any:
        deadline, future = time.monotonic() + _PATIENCE, None
        failure = Failure(Code.NO_BASE, "No base node serves leo/base/claim.")
        while time.monotonic() < deadline:
            check()
            if future is None and self.present:
                future = self._client.call_async(ClaimBase.Request())
            elif future and future.done():
                try:
                    return convert.require(future.result()).state
                except Failure as refusal:
                    if refusal.code not in (Code.STALE_SENSOR, Code.NO_BASE):
                        raise
                    failure, future = refusal, None  # It may only just have started.
            time.sleep(_BEAT)
        if future:
            self._client.remove_pending_request(future)
        raise failure

    def _beat(self) -> None:
        if not (command := self._command):
            return
        state = self._input.state
        try:
            if state.claim == command.claim:
                self.state, self._confirmed = state, True
                convert.require(state)
            elif self._confirmed:
                raise Failure(Code.BASE_FAULT, "The base node has restarted, or has another goal.")
            if not self._input.alive:
                raise Failure(Code.NO_BASE, "The base node has gone silent.")
            self._check()
        except Failure as failure:
            self.halt(failure)
            return
        with self._lock:
            self._commands.publish(command)
