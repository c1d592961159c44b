"""Asks the perception node, which has the frames, for the parts that it sees."""

from __future__ import annotations

import threading
import time

from leo_ros.nodes import convert, part_messages
from leo_ros.nodes.base import BaseNode
from leo_ros.perception.parts import Part
from leo_ros.skills.arm import Code, Failure
from leo_ros.srv import FindParts

_DISCOVERY = 5.0


class PartInput:
    def __init__(self, node: BaseNode, timeout: float) -> None:
        self._client, self._timeout = node.create_client(FindParts, "leo/parts"), timeout

    def fetch(
        self, frame_id: str, canceled: threading.Event, since: float | None = None
    ) -> list[Part]:
        """For a map in that frame. Blocks, so it is for a worker; raises Failure."""
        if not self._client.wait_for_service(_DISCOVERY):
            raise Failure(Code.NO_SCENE, "No perception node serves leo/parts.")
        future = self._client.call_async(FindParts.Request(since=float(since or 0)))
        deadline = time.monotonic() + self._timeout
        try:
            while not future.done():
                if canceled.wait(0.01):
                    raise Failure(Code.CANCELLED, "The goal was cancelled.")
                if time.monotonic() > deadline or not self._client.service_is_ready():
                    message = f"Perception gave no parts within {self._timeout:g} s."
                    raise Failure(Code.TIMEOUT, message)
        except Failure:
            self._client.remove_pending_request(future)
            raise
        reply = convert.require(future.result())
        if reply.header.frame_id != frame_id:
            raise Failure(Code.STALE_SCENE, "The map changed its frame meanwhile.")
        return part_messages.read(reply.parts)
