"""Follows leo/scene, and hands out a scene only when it is fit to answer or act on."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leo_ros import msg
from leo_ros.errors import LeoError
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.nodes.settings import AgentSettings
from leo_ros.perception.scene import Scene
from leo_ros.sensors.messages import seconds

GRACE_SECONDS = 5.0
"""How long a request waits for a first frame, once the nodes are past their start."""


class Refusal(LeoError):
    """A request that fails with one of the codes of leo_ros/Status."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class SceneInput:
    def __init__(self, node: BaseNode, settings: AgentSettings) -> None:
        self.resets = 0
        """How often the map has started afresh."""
        self._node = node
        self._settings = settings
        self._message = msg.Scene()
        self._started = self._advanced = time.monotonic()
        self._changed = threading.Condition()
        node.create_subscription(msg.Scene, "leo/scene", self._on_scene, latched())

    def problem(self) -> str:
        """Why there is nothing to act on; empty if there is."""
        if not self._message.frames:
            if not self._node.count_publishers(self._node.resolve_topic_name("leo/scene")):
                return "no publisher on leo/scene; is the perception node running?"
            return "no camera frame has been mapped; the perception node's diagnostics say why"
        limit = self._settings.max_scene_age
        # The steady clock catches a dead camera even when simulated time has stopped with it.
        if (silence := time.monotonic() - self._advanced) > limit:
            return f"the scene is stale: no camera frame has been mapped for {silence:.1f} s"
        age = self._node.get_clock().now().nanoseconds * 1e-9 - seconds(self._message)
        if abs(age) > limit:
            return (
                f"the scene is stale: its stamp is {age:.1f} s behind this node's clock, and "
                f"max_scene_age is {limit:g} s; check use_sim_time and the machines' clocks"
            )
        return ""

    def wait(self, since: float, canceled: threading.Event, fresh: bool = False) -> Scene:
        """The newest scene, once the objects now in it have labels. Blocks, or raises Refusal."""
        timeout = self._settings.scene_timeout

        def reaches(condition: Callable[[], Any], deadline: float) -> bool:
            while not condition() and time.monotonic() < deadline and not canceled.is_set():
                self._changed.wait(0.1)
            return bool(condition())

        with self._changed:
            patience = max(self._started + timeout, since + min(GRACE_SECONDS, timeout))
            reaches(lambda: self._message.frames, patience)
            awaited = set(self._message.unlabelled)
            reaches(
                lambda: self._message.label_error or awaited.isdisjoint(self._message.unlabelled),
                since + timeout,
            )
            if fresh and self._message.frames:
                reaches(lambda: not self.problem(), time.monotonic() + self._settings.max_scene_age)
            message, problem = self._message, self.problem()
        if not message.frames:
            raise Refusal(msg.Status.NO_SCENE, problem)
        if not awaited.isdisjoint(message.unlabelled):
            if message.label_error:
                raise Refusal(msg.Status.MODEL_ERROR, f"labelling fails: {message.label_error}")
            raise Refusal(msg.Status.NOT_LABELLED, f"objects got no labels within {timeout:g} s")
        if fresh and problem:
            raise Refusal(msg.Status.STALE_SCENE, problem)
        # What is still unlabelled appeared after the request did.
        scene = convert.scene_from_message(message)
        labelled = tuple(thing for thing in scene.objects if thing.id not in message.unlabelled)
        return replace(scene, objects=labelled)

    def _on_scene(self, message: Any) -> None:
        with self._changed:
            self.resets += message.frames < self._message.frames
            if message.header.stamp != self._message.header.stamp:
                self._advanced = time.monotonic()
            self._message = message
            self._changed.notify_all()
