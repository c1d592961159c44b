"""leo/stop and leo/resume, for a robot with an arm, a base or both.

ROS does not say which of two servers gets a request, so there is one: the base node, which passes
each on to the arm; or the arm's node, while no base node is heard.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from std_srvs.srv import Trigger

from leo_ros.nodes.arm_input import ArmInput
from leo_ros.nodes.base import BaseNode, Jobs
from leo_ros.nodes.base_input import BaseInput
from leo_ros.nodes.waiting import soon

VERBS = {"stop": True, "resume": False}
_PATIENCE = 3.0
"""Seconds for the arm's answer. MoveIt silences its node while it plans."""


class ArmStop:
    def __init__(self, node: BaseNode, base: BaseInput, switch: Callable[[bool], None]) -> None:
        self._node, self._base, self._switch = node, base, switch
        self._shared: list[Any] = []
        self._serve("leo/arm")
        self._follow_base()
        node.every(0.2, self._follow_base)

    def _serve(self, prefix: str) -> list[Any]:
        return [
            self._node.create_service(Trigger, f"{prefix}/{verb}", partial(self._on_call, stop))
            for verb, stop in VERBS.items()
        ]

    def _follow_base(self) -> None:
        if not self._base.alive:
            self._shared = self._shared or self._serve("leo")
        while self._base.alive and self._shared:
            self._node.destroy_service(self._shared.pop())

    def _on_call(self, stop: bool, _: Any, response: Any) -> Any:
        self._switch(stop)
        response.success = True
        return response


class BaseStop:
    def __init__(self, node: BaseNode, arm: ArmInput, switch: Callable[[bool], None]) -> None:
        self._arm, self._switch = arm, switch
        self._jobs, self._pool = Jobs(node), ThreadPoolExecutor(4)
        group = ReentrantCallbackGroup()
        for verb, stop in VERBS.items():
            relay = node.create_client(Trigger, f"leo/arm/{verb}")
            node.create_service(
                Trigger, f"leo/{verb}", self._handler(stop, relay), callback_group=group
            )

    def _handler(self, stop: bool, relay: Any) -> Callable[..., Any]:
        async def on_call(request: Any, response: Any) -> Any:
            self._switch(stop)
            response.success = True
            if self._arm.alive or relay.service_is_ready():
                answer = relay.call_async(request)
                if not await self._jobs.run(self._pool, partial(soon, answer.done, _PATIENCE)):
                    relay.remove_pending_request(answer)
                    response.success = False
                    response.message = "The base has obeyed, but the arm's node did not answer."
            return response

        return on_call
