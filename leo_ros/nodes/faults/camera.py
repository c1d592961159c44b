"""A camera's driver, its transform and the clock, each of which can be made to misbehave."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rosgraph_msgs.msg import Clock
from tf2_msgs.msg import TFMessage

from leo_ros.nodes import convert
from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.sensors.cameras import topics
from leo_ros.sim.demo import CAMERA
from leo_ros.sim.tabletop import demo_scene

RATE = 5.0


class FaultyCamera:
    """It looks at the demo's tabletop, and publishes while its node spins."""

    TOPICS: ClassVar = {f"{role}_topic": topic for role, topic in topics("sim").names.items()}

    def __init__(self, node: BaseNode) -> None:
        self.rate, self.delay, self.epoch = RATE, 0.0, 10_000 - time.monotonic()
        """`delay` is that of the transform. `epoch` is added to the steady clock."""
        self.shift = np.zeros(3)
        """By which the transform misplaces the camera."""
        self.block = demo_scene().bodies[0].position[:2]
        self._node, self._due = node, 0.0
        self._waiting: deque[tuple[float, Any]] = deque(maxlen=100)
        self._clock = node.create_publisher(Clock, "/clock", 1)
        self._transforms = node.create_publisher(TFMessage, "/tf", 100)
        self._output: CameraOutput | None = None
        self.resize(CAMERA.width, CAMERA.height)
        self.plug()
        node.every(0.1 / RATE, self._tick)

    def resize(self, width: int, height: int) -> None:
        frame, _ = replace(CAMERA, width=width, height=height).render(demo_scene())
        self.frame = replace(frame, camera_to_world=None)

    def plug(self, reliability: ReliabilityPolicy = ReliabilityPolicy.RELIABLE) -> None:
        self.unplug()
        qos = QoSProfile(depth=2, reliability=reliability)
        self._output = CameraOutput(self._node, self.frame, qos)

    def unplug(self) -> None:
        if self._output:
            self._output.close()
        self._output = None

    def _tick(self) -> None:
        now = time.monotonic()
        header = convert.header(self.epoch + now, "odom")
        self._clock.publish(Clock(clock=header.stamp))
        if self._output and now >= self._due:
            self._due = now + 0.95 / self.rate
            pose = CAMERA.pose.copy()
            pose[:3, 3] += self.shift
            link = convert.transform(pose, header, self._output.frame_id)
            self._waiting.append((now, TFMessage(transforms=[link])))
            self._output.publish(self.frame, self.epoch + now)
        while self._waiting and self._waiting[0][0] + self.delay <= now:
            self._transforms.publish(self._waiting.popleft()[1])

    def lose_transforms(self) -> None:
        """Those that are still on their way."""
        self._waiting.clear()
