"""A simulated RGB-D camera over a tabletop."""

from __future__ import annotations

from itertools import cycle

from leo_ros.nodes.base import BaseNode, run
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.settings import SimCameraSettings
from leo_ros.sim.camera import Camera
from leo_ros.sim.tabletop import demo_scene, make_scene

CAMERA = Camera(noise=0.001)
NOISE_SAMPLES = 4
"""Nothing moves, so a few renderings serve for ever."""


class SimCameraNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("leo_sim_camera")
        settings = self.read_settings(SimCameraSettings)
        scene = demo_scene() if settings.seed < 0 else make_scene(settings.seed)
        frames = cycle([CAMERA.render(scene, seed=seed)[0] for seed in range(NOISE_SAMPLES)])
        output = CameraOutput(self, next(frames))
        self.every(1 / settings.rate, lambda: output.publish(next(frames)))


def main() -> None:
    run(SimCameraNode)
