"""Follows leo/scene, and hands out a scene only when it is fit to answer or act on."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leo_ros import msg
from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode, latched
from leo_ros.nodes.settings import AgentSettings
from leo_ros.perception.scene import Scene
from leo_ros.sensors.messages import seconds
from leo_ros.skills.arm import Code, Failure

GRACE_SECONDS = 5.0
"""How long a request waits for a first frame, once the nodes are past their start."""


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
        age = self._node.now() - seconds(self._message)
        if abs(age) > limit:
            return (
                f"the scene is stale: its stamp is {age:.1f} s behind this node's clock, and "
                f"max_scene_age is {limit:g} s; check use_sim_time and the machines' clocks"
            )
        return ""

    def wait(
        self,
        since: float,
        canceled: threading.Event,
        fresh: bool = False,
        labelled: bool = True,
        after: float = -math.inf,
    ) -> Scene:
        """The newest scene, once the objects now in it have labels. Blocks, or raises Failure.

        A `fresh` one is fit to act on: it is recent, stamped later than `after`, and complete.
        """
        timeout = self._settings.scene_timeout

        def reaches(condition: Callable[[], Any], deadline: float) -> None:
            while not condition() and time.monotonic() < deadline and not canceled.is_set():
                self._changed.wait(0.1)

        def problem() -> str:
            early = seconds(self._message) <= after
            return self.problem() or early * "no camera frame has been mapped since the last motion"

        def refresh() -> None:
            if fresh and self._message.frames:
                reaches(lambda: not problem(), time.monotonic() + self._settings.max_scene_age)

        with self._changed:
            patience = max(self._started + timeout, since + min(GRACE_SECONDS, timeout))
            reaches(lambda: self._message.frames, patience)
            refresh()
            awaited = set(self._message.unlabelled if labelled else ())
            reaches(
                lambda: self._message.label_error or awaited.isdisjoint(self._message.unlabelled),
                since + timeout,
            )
            if awaited:
                refresh()
            message, unfit = self._message, problem()
        if canceled.is_set():
            raise Failure(Code.CANCELLED, "The goal was cancelled.")
        if not message.frames:
            raise Failure(Code.NO_SCENE, unfit)
        if not awaited.isdisjoint(message.unlabelled):
            if message.label_error:
                raise Failure(Code.MODEL_ERROR, f"labelling fails: {message.label_error}")
            raise Failure(Code.NOT_LABELLED, f"objects got no labels within {timeout:g} s")
        if fresh and unfit:
            raise Failure(Code.STALE_SCENE, unfit)
        scene = convert.scene_from_message(message)
        if fresh:
            return scene
        # What is still unlabelled appeared after the question did.
        known = tuple(thing for thing in scene.objects if thing.id not in message.unlabelled)
        return replace(scene, objects=known)

    def _on_scene(self, message: Any) -> None:
        with self._changed:
            self.resets += message.frames < self._message.frames
            if message.header.stamp != self._message.header.stamp:
                self._advanced = time.monotonic()
            self._message = message
            self._changed.notify_all()
