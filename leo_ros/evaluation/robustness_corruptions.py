"""The ways in which `leo eval robustness` spoils what a skill is shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import rigid, transform
from leo_ros.sim.camera import Camera
from leo_ros.sim.sensor import TYPICAL, SensorModel

SKILLS = ("bowls", "packing", "navigation", "questions", "parts")
_JITTER, _TURN = 0.01, np.radians(30)
"""ShapeLLM's: a share of the cloud's radius, and the most about each axis."""
_RADIUS = 0.2
"""Stands for the cloud's radius where a camera's depth is jittered."""
_LOWEST = 0.25
"""A turn that leaves a camera less of its height over the table is drawn again."""


@dataclass(frozen=True)
class Condition:
    """One corruption at one strength. By default, none."""

    sensor: SensorModel | None = None
    jitter: float = 0.0
    turn: float = 0.0
    single_view: bool = False

    @property
    def faults(self) -> SensorModel | None:
        """For a skill that takes images: jitter is noise of each pixel on its own."""
        white = SensorModel(grain=0.25, noise=self.jitter * _RADIUS)
        return white if self.jitter else self.sensor

    def move(self, camera: Camera, rng: np.random.Generator) -> Camera:
        """Turns the scene for a camera over a table, by taking the camera round what it faces."""
        eye, forward = camera.pose[:3, 3], camera.pose[:3, 2]
        spot = eye - forward * eye[2] / forward[2]
        while (pose := self._motion(spot, rng) @ camera.pose)[2, 3] < _LOWEST * eye[2]:
            pass
        return replace(camera, pose=pose)

    def corrupt(
        self, points: np.ndarray, colors: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A cloud's points and colours, and the 4x4 motion that it was given."""
        center = points.mean(axis=0)
        radius = np.linalg.norm(points - center, axis=1).max()
        motion = self._motion(center, rng)
        moved = transform(motion, points)
        moved += rng.normal(0, self.jitter * radius, points.shape)
        return moved.astype(points.dtype), colors, motion

    def _motion(self, center: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turn = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * self.turn).as_matrix()
        return rigid(turn, center - turn @ center)


class Corruption(NamedTuple):
    at: Callable[[float, SensorModel], Condition]
    """From a strength and the chosen sensor model."""
    unit: str
    skills: tuple[str, ...] = SKILLS
    """Those that it can affect."""
    graded: bool = True


def _faults(names: str, skills: tuple[str, ...] = SKILLS) -> Corruption:
    """Of the typical camera, since a fitted one may lack a fault altogether."""
    some = TYPICAL.only(*names.split())
    return Corruption(lambda k, _: Condition(some.scaled(k)), "times a typical camera's", skills)


CORRUPTIONS = {
    "sensor": Corruption(lambda k, sensor: Condition(sensor.scaled(k)), "times the sensor model"),
    "noise": _faults("noise"),
    "quantisation": _faults("quantisation"),
    "holes": _faults("baseline edge_holes holes dark_holes shiny_holes gloss"),
    "flying_pixels": _faults("flying_pixels"),
    "lighting": _faults("color_noise flicker exposure tint"),
    "calibration": _faults("color_shift depth_scale mount_shift mount_turn"),
    "delay": _faults("delay", ("navigation",)),
    "single_view": Corruption(
        lambda *_: Condition(single_view=True), "1 is one view", ("packing", "parts"), graded=False
    ),
    "jitter": Corruption(lambda k, _: Condition(jitter=k * _JITTER), "% of the radius"),
    "rotation": Corruption(
        lambda k, _: Condition(turn=k * _TURN),
        "times 30 degrees about each axis",
        ("bowls", "packing", "questions", "parts"),
    ),
}
