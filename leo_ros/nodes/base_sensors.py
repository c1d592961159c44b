"""The base node's own odometry and depth, which do not pass through perception."""

from __future__ import annotations

import time
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile

from leo_ros.errors import InputError
from leo_ros.nodes import base_messages
from leo_ros.nodes.arm_input import ArmInput
from leo_ros.nodes.base import BaseNode, Worker
from leo_ros.nodes.camera_input import BEST_EFFORT, CameraInput
from leo_ros.nodes.settings import DriveSettings
from leo_ros.perception.occupancy import Occupancy
from leo_ros.sensors import body
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.messages import frame_name, seconds
from leo_ros.sensors.transforms import MissingTransform
from leo_ros.skills import driving
from leo_ros.skills.pilot import Pilot

_PERIOD = 0.05
_LEAST_VALID = 0.05
"""Share of the pixels. A covered lens still gives a few readings."""
_AGREEMENT = (0.1, 0.2)
"""Metres and radians by which the odometry's topic and its transform may differ."""


class BaseSensors:
    """Tells the pilot of each message that is fit to drive by, and of no other."""

    def __init__(
        self, node: BaseNode, settings: DriveSettings, pilot: Pilot, arm: ArmInput
    ) -> None:
        self.frame_id = self.base_frame = ""
        """The odometry's parent and child."""
        self._node, self._settings, self._pilot, self._arm = node, settings, pilot, arm
        self._camera: CameraInput | None = None
        self._recent: deque[tuple[float, np.ndarray]] = deque(maxlen=200)
        self._stamp: float | None = None
        self._refusal = ""
        self._occupancy, self._jumps = Occupancy(), 0
        # Compiled now, so that the first frames are not late.
        Occupancy().update(Frame.from_rgbd(None, np.ones((8, 8)), np.eye(3), np.eye(4)))
        self._mapper: Worker[tuple[Capture, np.ndarray | None, float, int]]
        self._mapper = Worker(node, self._map, _PERIOD)
        newest = QoSProfile(depth=1, reliability=BEST_EFFORT)
        self._odometry = node.create_subscription(
            Odometry, settings.odom_topic, self._on_odometry, newest
        )

    def cause(self) -> str:
        """What is known of why the pilot hears nothing."""
        if self._camera is None:
            return f"no valid message on {self._odometry.topic_name}"
        return self._camera.problem() or self._refusal or self._mapper.error * self._mapper.failing

    def _on_odometry(self, message: Any) -> None:
        pose, stamp = base_messages.pose_from_message(message.pose.pose), seconds(message)
        if not (np.isfinite(pose).all() and frame_name(message)):
            return
        if self._camera is None:
            self.frame_id, self.base_frame = frame_name(message), message.child_frame_id.lstrip("/")
            wanted = replace(self._settings, world_frame=self.frame_id, masks_topic="")
            if not wanted.self_mask_topic:  # That lies on the colour image's pixels.
                wanted = replace(wanted, color_topic="none", color_info_topic="")
            self._camera = CameraInput(self._node, wanted, self._on_capture)
        if frame_name(message) == self.frame_id:
            self._recent.append((stamp, pose))
            self._pilot.hear_odometry(pose, stamp)

    def _on_capture(self, capture: Capture) -> None:
        assert self._camera is not None
        self._refusal, self._stamp = self._objection(capture, self._camera), capture.stamp
        if not self._refusal:
            arm = self._arm.body(self._camera.transforms, capture)
            self._mapper.submit((capture, arm, time.monotonic(), self._pilot.jumps))

    def _objection(self, capture: Capture, camera: CameraInput) -> str:
        if capture.stamp == self._stamp:
            return "the depth's stamp does not advance"
        if (lag := self._recent[-1][0] - capture.stamp) > 2 * self._settings.base_watchdog:
            return f"depth is stamped {lag:.2f} s behind the odometry"
        stamp, pose = min(self._recent, key=lambda each: abs(each[0] - capture.stamp))
        if not self.base_frame or abs(stamp - capture.stamp) > 0.1:
            return ""
        try:
            link = camera.transforms.lookup(self.frame_id, self.base_frame, capture.stamp)
        except MissingTransform as error:
            return str(error)
        # As when a filter publishes the transform, and the topic is that of the bare wheels.
        if (driving.apart(driving.pose_of(link), pose) > _AGREEMENT).any():
            return f"{self._odometry.topic_name} and /tf disagree; set odom_topic to /tf's source"
        return ""

    def _map(self, item: tuple[Capture, np.ndarray | None, float, int]) -> None:
        capture, arm, arrival, jumps = item
        frame, _, ignore = capture.decode()
        if arm is not None:
            ignore = body.covered(frame, arm) | (False if ignore is None else ignore)
        usable = frame.valid if ignore is None else frame.valid & ~ignore
        if usable.mean() < _LEAST_VALID:
            raise InputError(f"only {usable.mean():.1%} of the depth is valid")
        if jumps != self._jumps:
            self._occupancy, self._jumps = Occupancy(), jumps
        self._occupancy.update(frame, ignore)
        if jumps == self._pilot.jumps:
            self._pilot.hear_depth(self._occupancy.floor(), arrival)
