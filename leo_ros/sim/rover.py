"""A round differential base with a depth camera and noisy odometry, in a simulated house."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leo_ros.sensors.frame import Frame
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.house import House
from leo_ros.sim.sensor import SensorModel
from leo_ros.skills.driving import advance, matrix

RADIUS = 0.17
MOUNT = look_at((0.0, 0.0, 1.0), (1.0, 0.0, 0.68))
"""The camera on the base: 1 m up, tilted 18 degrees down."""
CAMERA = Camera(MOUNT, 480, 360, np.radians(87), noise=0.001)
_DRIFT = (0.005, 0.002)
"""Odometry's error in metres and in radians, after one metre or radian. It grows as a root."""


class Rover:
    """Poses are (x, y, heading). `odometry` starts at `pose` and drifts from it."""

    def __init__(
        self, house: House, pose: np.ndarray, seed: int = 0, sensor: SensorModel | None = None
    ) -> None:
        self.sensor, self._twist = sensor, (0.0, 0.0)
        self.house, self.pose, self.odometry = house, pose, pose
        self.time = self.travelled = 0.0
        self.collisions = 0
        self.trail = [pose]
        self._rng = np.random.default_rng(seed)
        self._touching = False

    def drive(self, forward: float, turn: float, seconds: float) -> None:
        """A base that meets an obstacle stalls. Each new contact counts as a collision."""
        self.time += seconds
        step, angle = forward * seconds, turn * seconds
        pose = advance(self.pose, step, angle)
        touching = self.house.gap(pose[:2]) < RADIUS
        self.collisions += touching and not self._touching
        self._touching = touching
        self._twist = (0.0, 0.0) if touching else (forward, turn)
        if touching or not (step or angle):
            return
        slip = self._rng.normal(0, _DRIFT * np.sqrt([abs(step), abs(step) + abs(angle)]))
        self.pose, self.odometry = pose, advance(self.odometry, step + slip[0], angle + slip[1])
        self.travelled += abs(step)
        self.trail.append(pose)

    def render(self) -> tuple[Frame, np.ndarray]:
        """A frame, posed by odometry, and the true body id of each pixel."""
        forward, turn = self._twist
        velocity = np.r_[forward * MOUNT[0, :3], turn * MOUNT[2, :3]]
        pose = matrix(self.pose) @ MOUNT
        camera = replace(CAMERA, pose=pose, sensor=self.sensor, velocity=velocity)
        frame, index = camera.capture(self.house.stage, self.time, int(self._rng.integers(2**31)))
        posed = replace(frame, camera_to_world=matrix(self.odometry) @ MOUNT, frame_id="odom")
        return posed, self.house.owners[index] * frame.valid
