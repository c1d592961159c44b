"""The three CLIPort tasks in closed loop, in the simulator."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import trange

from leo_ros.agent import Agent
from leo_ros.sim.scans import find_scans
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.tasks import TASKS, make_episode
from leo_ros.sim.trial import play

log = logging.getLogger(__name__)


def evaluate(
    data: Path,
    episodes: int = 100,
    seed: int = 0,
    profile: str = "nano",
    tasks: Sequence[str] = TASKS,
    sensor: SensorModel | None = None,
) -> dict[str, float]:
    """Mean final reward of each task and split. No episode is left out, however hard."""
    meshes = mesh_folder(data)
    if "packing" in tasks:
        find_scans(meshes)  # Refused now rather than after the other tasks.
    agent, figures = Agent(profile), {}
    for task, split in product(tasks, ("seen", "unseen")):
        rewards = []
        for number in trange(seed, seed + episodes, desc=f"{task} {split}", disable=None):
            episode = make_episode(task, split, number, meshes).through(sensor, number)
            goals = play(agent, episode)
            rewards.append(episode.reward())
            ends = [(text, r.code.name, r.message, len(r.actions)) for text, r in goals]
            log.debug("%s %s %d: %.2f %s", task, split, number, rewards[-1], ends)
        figures[f"{task}_{split}"] = float(np.mean(rewards))
    return figures | {"episodes": episodes}


def mesh_folder(data: Path) -> Path:
    """The public data's YCB meshes or, if it has none, `data` itself."""
    return data / "meshes" / "ycb" if (data / "meshes" / "ycb").is_dir() else data
