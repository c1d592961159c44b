"""Subscribes to a camera and to the transforms, and says why when nothing comes of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from tf2_msgs.msg import TFMessage

from leo_ros.errors import InputError
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.nodes.settings import CameraSettings
from leo_ros.sensors.cameras import TRANSPORTS
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.synchronizer import Synchronizer
from leo_ros.sensors.transforms import TransformBuffer

SILENCE = 3.0
"""Seconds without a message after which a stream counts as stopped."""
PAUSE = 1.0
"""Seconds of silence after which a frame waits no longer for a nearer colour image."""
TF_DEPTH = 100
RELIABLE, BEST_EFFORT = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT
VOLATILE, TRANSIENT_LOCAL = DurabilityPolicy.VOLATILE, DurabilityPolicy.TRANSIENT_LOCAL


@dataclass
class _Stream:
    topic: str
    kind: Any
    roles: list[str]
    subscription: Any = None
    heard: float | None = None

    @property
    def type_name(self) -> str:
        return f"sensor_msgs/msg/{self.kind.__name__}"


class CameraInput:
    """Calls `on_capture`, on the executor's thread, with the newest complete capture."""

    def __init__(
        self, node: BaseNode, settings: CameraSettings, on_capture: Callable[[Capture], None]
    ) -> None:
        self._node = node
        self._reliability = settings.reliability
        self._on_capture = on_capture
        self._captured: float | None = None
        self._synchronizer = Synchronizer(
            settings.topics, settings.world_frame, settings.slop, settings.queue_size
        )
        self._streams: dict[str, _Stream] = {}
        for role, topic in settings.topics.names.items():
            stream = self._streams.setdefault(topic, _Stream(topic, _kind(role, topic), []))
            stream.roles.append(role)
        self.transforms = self._synchronizer.transforms
        follow_transforms(node, self.transforms, self._emit)
        try:
            self._subscribe()
        except (InvalidTopicNameException, ValueError) as error:
            raise InputError(f"a camera topic has an invalid name: {error}") from error
        node.every(0.5, self._subscribe)
        node.every(PAUSE / 2, self._emit)

    def problem(self) -> str:
        """Why no captures are coming; empty while they are."""
        if self._captured is not None and time.monotonic() - self._captured < SILENCE:
            return ""
        problems = "; ".join(filter(None, map(self._stream_problem, self._streams.values())))
        unpublished = [s for s in self._streams.values() if not self._publishers(s)]
        if wanted := {s.type_name for s in unpublished if s.kind is not CameraInfo}:
            others = [
                topic
                for topic, types in self._node.get_topic_names_and_types()
                if wanted & set(types)
                and "/leo/" not in topic
                and self._node.count_publishers(topic)
            ]
            problems += f". Published instead: {', '.join(others[:12])}" * bool(others)
        return problems or self._synchronizer.problem or "waiting for the next frame"

    def _subscribe(self) -> None:
        """Follows the publishers' QoS.

        Best effort would match them all, but it loses a whole image with any one of its fragments.
        """
        for stream in self._streams.values():
            offered = [publisher.qos_profile for publisher in self._publishers(stream)]
            if stream.subscription and not offered:
                continue
            lossy = any(qos.reliability == BEST_EFFORT for qos in offered)
            if self._reliability != "auto":
                lossy = self._reliability == "best_effort"
            # A calibration may have been sent only once, before we came.
            kept = {qos.durability for qos in offered} == {TRANSIENT_LOCAL}
            qos = QoSProfile(
                depth=2,
                reliability=BEST_EFFORT if lossy else RELIABLE,
                durability=TRANSIENT_LOCAL if kept and stream.kind is CameraInfo else VOLATILE,
            )
            if stream.subscription and stream.subscription.qos_profile == qos:
                continue
            if stream.subscription:
                self._node.destroy_subscription(stream.subscription)
            stream.subscription = self._node.create_subscription(
                stream.kind, stream.topic, partial(self._on_message, stream), qos
            )

    def _on_message(self, stream: _Stream, message: Any) -> None:
        stream.heard = time.monotonic()
        for each in [message, *_backlog(stream.subscription)]:
            for role in stream.roles:
                self._synchronizer.add(role, each)
        self._emit()

    def _emit(self) -> None:
        heard = (s.heard or 0 for s in self._streams.values() if s.kind is not CameraInfo)
        paused = time.monotonic() - max(heard) > PAUSE
        if captures := list(self._synchronizer.captures(paused=paused)):
            self._captured = time.monotonic()
            self._on_capture(captures[-1])

    def _publishers(self, stream: _Stream) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(stream.topic))

    def _stream_problem(self, stream: _Stream) -> str:
        silence = None if stream.heard is None else time.monotonic() - stream.heard
        if silence is not None and (silence < SILENCE or stream.kind is CameraInfo):
            return ""
        topic, publishers = stream.subscription.topic_name, self._publishers(stream)
        if not publishers:
            return f"no publisher on {topic}"
        if all(publisher.topic_type != stream.type_name for publisher in publishers):
            return f"{topic} carries {publishers[0].topic_type}, not {stream.type_name}"
        if self._reliability == "reliable" and all(
            publisher.qos_profile.reliability == BEST_EFFORT for publisher in publishers
        ):
            return f"QoS mismatch on {topic}: its publisher is best effort; set reliability to auto"
        since = "" if silence is None else f" for {silence:.0f} s"
        return f"{topic} has a publisher, but no message has arrived{since}"


def follow_transforms(
    node: BaseNode,
    buffer: TransformBuffer,
    changed: Callable[[], object] = bool,
    lock: AbstractContextManager[Any] | None = None,
) -> None:
    """Feeds /tf and /tf_static into `buffer`, under `lock` if another thread reads it."""

    heard = node.now()

    def add(static: bool, message: TFMessage) -> None:
        nonlocal heard
        before, heard = heard, node.now()
        with lock or nullcontext():
            if heard < before - 0.5:
                buffer.forget_moving()
            for each in [message, *(() if static else _backlog(moving))]:
                buffer.add(each, static)
        changed()

    moving = node.create_subscription(TFMessage, "/tf", partial(add, False), TF_DEPTH)
    node.create_subscription(TFMessage, "/tf_static", partial(add, True), latched(TF_DEPTH))


def _backlog(subscription: Any) -> Iterator[Any]:
    """The executor takes one message a round, so under load the topics would drift apart."""
    with subscription.handle:
        for _ in range(subscription.qos_profile.depth):
            if not (taken := subscription.handle.take_message(subscription.msg_type, False)):
                return
            yield taken[0]


def _kind(role: str, topic: str) -> Any:
    if role.endswith("_info"):
        return CameraInfo
    if role == "cloud":
        return PointCloud2
    return CompressedImage if topic.endswith(TRANSPORTS) else Image
