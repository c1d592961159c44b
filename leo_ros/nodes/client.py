"""A blocking client of the nodes, for scripts, the demo and the tests."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from std_srvs.srv import Trigger

from leo_ros import msg
from leo_ros.action import Manipulate, Navigate
from leo_ros.errors import LeoError
from leo_ros.nodes.base import OK, BaseNode, latched
from leo_ros.nodes.transport import allow_large_messages
from leo_ros.srv import Ask, GroundPart, PutBack

T = TypeVar("T")


class Client:
    """A context manager with a ROS context of its own. `watch` is called while it waits."""

    def __init__(
        self, namespace: str = "", timeout: float = 120.0, watch: Callable[[], None] = lambda: None
    ) -> None:
        self.timeout = timeout
        self.scene: Any = msg.Scene()
        self.diagnostics: dict[str, Any] = {}
        """The newest DiagnosticStatus of each name."""
        self._watch = watch
        allow_large_messages()
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = BaseNode("leo_client", context=self._context, namespace=namespace)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.node.create_subscription(msg.Scene, "leo/scene", self._on_scene, latched())
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._ask = self.node.create_client(Ask, "leo/ask")
        # Connected from the start, so that a stop does not wait for discovery.
        self._services = {"leo/stop": self.node.create_client(Trigger, "leo/stop")}
        self._manipulate = ActionClient(self.node, Manipulate, "leo/manipulate")
        self._navigate = ActionClient(self.node, Navigate, "leo/navigate")

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self._manipulate.destroy()
        self._navigate.destroy()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()

    def until(self, condition: Callable[[], T], what: str, timeout: float | None = None) -> T:
        """Spins until `condition` gives something true, and returns that."""
        deadline = time.monotonic() + (timeout or self.timeout)
        while not (result := condition()):
            self._watch()
            if time.monotonic() > deadline:
                faults = [
                    f"{s.name}: {s.message}" for s in self.diagnostics.values() if s.level != OK
                ]
                raise LeoError("\n".join([f"timed out waiting for {what}", *faults]))
            self._executor.spin_once(timeout_sec=0.05)
        return result

    def is_well(self, check: str) -> bool:
        """Whether a diagnostic such as "leo_base: base" has come, and is OK."""
        found = self.diagnostics.get(f"{self.node.get_namespace().rstrip('/')}/{check}")
        return found is not None and found.level == OK

    def result(self, future: Any, what: str) -> Any:
        self.until(future.done, what)
        return future.result()

    def send_question(self, question: str, conversation: str = "", object_id: int = 0) -> Any:
        """The future of a leo/ask response."""
        self.until(self._ask.service_is_ready, "the service leo/ask")
        request = Ask.Request(question=question, conversation=conversation, object_id=object_id)
        return self._ask.call_async(request)

    def ask(self, question: str, conversation: str = "", object_id: int = 0) -> Any:
        return self.result(self.send_question(question, conversation, object_id), "an answer")

    def ground(self, text: str) -> Any:
        return self.call(GroundPart, "leo/ground_part", text=text)

    def send_goal(
        self,
        instruction: str,
        conversation: str = "",
        feedback: Callable[[Any], object] = bool,
        max_steps: int = 0,
    ) -> Any:
        """The handle of a leo/manipulate goal."""
        goal = Manipulate.Goal(
            instruction=instruction, conversation=conversation, max_steps=max_steps
        )
        return self._send(self._manipulate, "leo/manipulate", goal, feedback)

    def set_off(
        self,
        instruction: str,
        conversation: str = "",
        feedback: Callable[[Any], object] = bool,
        timeout: float = 0.0,
    ) -> Any:
        """The handle of a leo/navigate goal."""
        goal = Navigate.Goal(
            instruction=instruction, conversation=conversation, timeout=float(timeout)
        )
        return self._send(self._navigate, "leo/navigate", goal, feedback)

    def navigate(self, instruction: str, conversation: str = "", **options: Any) -> Any:
        return self.finish(self.set_off(instruction, conversation, **options))

    def finish(self, handle: Any) -> Any:
        return self.result(handle.get_result_async(), "the goal's result").result

    def manipulate(self, instruction: str, conversation: str = "", **options: Any) -> Any:
        return self.finish(self.send_goal(instruction, conversation, **options))

    def call(self, kind: Any, name: str, **fields: Any) -> Any:
        """The response of any service."""
        if name not in self._services:
            self._services[name] = self.node.create_client(kind, name)
        self.until(self._services[name].service_is_ready, f"the service {name}")
        return self.result(self._services[name].call_async(kind.Request(**fields)), name)

    def reset(self) -> None:
        self.call(Trigger, "leo/reset")

    def stop(self) -> None:
        self.call(Trigger, "leo/stop")

    def resume(self) -> None:
        self.call(Trigger, "leo/resume")

    def put_back(self) -> Any:
        return self.call(PutBack, "leo/put_back")

    def _send(self, action: Any, name: str, goal: Any, feedback: Callable[[Any], object]) -> Any:
        self.until(action.server_is_ready, f"the action {name}")
        sent = action.send_goal_async(goal, lambda news: feedback(news.feedback))
        return self.result(sent, "the goal's acceptance")

    def _on_scene(self, message: Any) -> None:
        self.scene = message

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        self.diagnostics.update((status.name, status) for status in message.status)
