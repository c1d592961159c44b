"""What the simulated tabletops share: an episode from its settings, its pictures and its score."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

from leo_ros import msg
from leo_ros.nodes.base import ERROR, OK, BaseNode, Health, Worker
from leo_ros.nodes.camera_output import CameraOutput
from leo_ros.nodes.settings import EpisodeSettings
from leo_ros.sensors.frame import Frame
from leo_ros.sim.demo import demo_episode
from leo_ros.sim.openings import LABELS, chest, make_opening
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.tasks import Episode, make_episode
from leo_ros.sim.world import World
from leo_ros.skills.tools import Gripper

NOISE_SAMPLES = 4


class Still:
    """The world at one instant. While nothing moves, a few renderings of it serve for ever."""

    def __init__(self, episode: Episode) -> None:
        self._episode, self._models = episode, episode.world.models()
        self._positions = episode.world.data.qpos.copy()
        self._frames: list[Frame] = []

    def renewed(self) -> Still:
        """The world as it is now."""
        moved = abs(self._episode.world.data.qpos - self._positions).max() > 5e-4
        return Still(self._episode) if moved else self

    def frame(self, count: int) -> Frame:
        camera, table = self._episode.camera, self._episode.world.table
        if len(self._frames) < (NOISE_SAMPLES if camera.sensor or camera.noise else 1):
            self._frames.append(camera.shoot(self._models, table, seed=count)[0])
        return self._frames[count % len(self._frames)]


class Camera:
    """Renders and publishes on a thread of its own."""

    def __init__(self, node: BaseNode, episode: Episode) -> None:
        self.still = Still(episode)
        output, shots = CameraOutput(node, self.still.frame(0)), itertools.count()

        def publish(shot: tuple[Still, float]) -> None:
            output.publish(shot[0].frame(next(shots)), shot[1])

        self._worker = Worker(node, publish)

    def shoot(self, stamp: float) -> None:
        self.still = self.still.renewed()
        self._worker.submit((self.still, stamp))

    def health(self, **figures: float) -> Health:
        if self._worker.failing:
            return ERROR, f"cannot render: {self._worker.error}", {}
        return OK, "running", figures


def score(episode: Episode, header: Any) -> Any:
    return msg.Episode(
        header=header,
        instruction=episode.instruction() or "",
        max_steps=episode.max_steps,
        reward=episode.reward(),
    )


def make(chosen: EpisodeSettings, sensor: SensorModel | None) -> Episode:
    if chosen.task == "demo":
        episode = demo_episode()
    elif chosen.task == "chest":
        episode = chest()
    elif chosen.task in LABELS:
        episode = make_opening(chosen.seed, LABELS[chosen.task])
    else:
        meshes = Path(chosen.meshes).expanduser() if chosen.meshes else None
        episode = make_episode(chosen.task, chosen.split, chosen.seed, meshes)
    if chosen.gripper and not isinstance(episode.world.tool, Gripper):
        old = episode.world
        episode.world = World(old.things, Gripper(), old.table)
        episode.world.wait(old.time)  # As long as the things took to settle there.
    return episode.through(sensor, chosen.seed)
