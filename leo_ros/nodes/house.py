"""A simulated house with a mobile base in it: a camera's driver, a base's driver and the clock."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage

from leo_ros.nodes import base_messages, convert
from leo_ros.nodes.base import ERROR, OK, WARN, BaseNode, Health, Worker, latched, run
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.clock_output import ClockOutput
from leo_ros.nodes.settings import HouseSettings
from leo_ros.sensors.frame import Frame
from leo_ros.sim.house import make_house
from leo_ros.sim.rover import MOUNT, Rover
from leo_ros.skills.driving import matrix

TICK = 0.04
"""Simulated seconds of one step. On a busy machine, time passes more slowly."""
NOISE_SAMPLES = 4


class HouseNode(BaseNode):
    """By default its base keeps the last twist for ever, as the worst do."""

    def __init__(self) -> None:
        super().__init__("leo_house")
        settings = self._settings = self.read_settings(HouseSettings)
        home = make_house(settings.seed)
        start = np.array([*home.spots.reshape(-1, 2)[home.clearance.argmax()], 0.0])
        sensor = settings.sensor_model
        self._rover = Rover(home, start, settings.seed, sensor and sensor.other(settings.seed))
        self._rover.odometry, self._rover.time = np.zeros(3), 1.0  # A stamp of zero means none.
        self._twist, self._twisted, self._due = (0.0, 0.0), 0.0, 0.0
        self._on = {"camera": True, "odometry": True}
        self._still, self._frames = start, [self._render(self._rover)]
        self._map, self._odom, self._base = (
            f"{self.get_namespace()}/{name}".lstrip("/") for name in ("map", "odom", "base_link")
        )

        self._clocks = ClockOutput(self)
        self._transforms = self.create_publisher(TFMessage, "/tf", 100)
        self._odometry = self.create_publisher(Odometry, settings.odom_topic, 10)
        self._truth = self.create_publisher(PoseStamped, "leo/sim/pose", 1)
        self._output = CameraOutput(self, self._frames[0])
        self._camera: Worker[Rover] = Worker(self, self._shoot)
        links = [
            convert.transform(matrix(start), convert.header(0, self._map), self._odom),
            convert.transform(MOUNT, convert.header(0, self._base), self._output.frame_id),
        ]
        self.create_publisher(TFMessage, "/tf_static", latched()).publish(
            TFMessage(transforms=links)
        )
        kind = base_messages.twist_kind(settings)
        self.create_subscription(kind, settings.cmd_vel_topic, self._on_twist, 1)
        for name in self._on:
            self.create_service(SetBool, f"leo/sim/{name}", partial(self._on_switch, name))
        self.every(TICK, self._tick)
        self.report(world=self._health)

    def _on_twist(self, message: Any) -> None:
        twist = getattr(message, "twist", message)
        if np.isfinite(wanted := (twist.linear.x, twist.angular.z)).all():
            self._twist, self._twisted = wanted, self._rover.time

    def _tick(self) -> None:
        rover = self._rover
        if rover.time - self._twisted > self._settings.motor_timeout:
            self._twist = 0.0, 0.0
        rover.drive(*self._twist, TICK)
        rover.trail.clear()
        header = convert.header(rover.time, self._odom)
        self._clocks.publish(header.stamp)
        if self._on["odometry"]:
            link = convert.transform(matrix(rover.odometry), header, self._base)
            self._transforms.publish(TFMessage(transforms=[link]))
            odometry = Odometry(header=header, child_frame_id=self._base)
            odometry.pose.pose = base_messages.pose_to_message(rover.odometry)
            odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = self._twist
            self._odometry.publish(odometry)
        if self._truth.get_subscription_count():
            stamp = convert.header(rover.time, self._map)
            self._truth.publish(base_messages.stamped(rover.pose, stamp))
        if self._on["camera"] and rover.time >= self._due:
            self._due = max(self._due, rover.time - TICK) + 1 / self._settings.house_rate
            self._camera.submit(copy.copy(rover))

    def _shoot(self, rover: Rover) -> None:
        """While the base stands, a few renderings serve for ever."""
        if rover.pose is not self._still:
            self._still, self._frames = rover.pose, []
        enough = len(self._frames) == NOISE_SAMPLES
        self._frames.append(self._frames.pop(0) if enough else self._render(rover))
        self._output.publish(self._frames[-1], rover.time)

    @staticmethod
    def _render(rover: Rover) -> Frame:
        return replace(rover.render()[0], camera_to_world=None)  # /tf gives the pose.

    def _on_switch(self, name: str, request: Any, response: Any) -> Any:
        self._on[name], response.success = request.data, True
        return response

    def _health(self) -> Health:
        rover = self._rover
        figures = {"time": round(rover.time, 1), "collisions": rover.collisions}
        if self._camera.failing:
            return ERROR, f"cannot render: {self._camera.error}", figures
        return (
            (WARN, "the base has collided", figures)
            if rover.collisions
            else (OK, "running", figures)
        )


def main() -> None:
    run(HouseNode)
