"""Publishes a simulator's time."""

from __future__ import annotations

from typing import Any

from rosgraph_msgs.msg import Clock

from leo_ros.nodes.base import BaseNode


class ClockOutput:
    """On /clock; and on `clock` in the namespace, which a second simulator does not share."""

    def __init__(self, node: BaseNode) -> None:
        topics = {node.resolve_topic_name(name): name for name in ("/clock", "clock")}
        self._publishers = [node.create_publisher(Clock, name, 1) for name in topics.values()]

    def publish(self, stamp: Any) -> None:
        for publisher in self._publishers:
            publisher.publish(Clock(clock=stamp))
