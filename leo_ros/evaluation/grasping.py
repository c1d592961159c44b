"""Lifting scanned objects with the parallel gripper and placing them in a box."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.evaluation.manipulation import mesh_folder
from leo_ros.evaluation.scores import Scores
from leo_ros.models.leo.query import Phrase, Query, Term
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.sim.camera import look_at
from leo_ros.sim.scans import Scan, find_scans, load_scan
from leo_ros.sim.tasks import plain, scatter
from leo_ros.sim.trial import connect
from leo_ros.sim.world import FRONT, Thing, World
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.task import Task
from leo_ros.skills.tools import Gripper, Tool

_CAMERAS = [
    FRONT,
    *(replace(FRONT, pose=look_at((0.2, y, 0.75), (0.5, 0, 0))) for y in (0.6, -0.6)),
]
_BOX = (0.34, 0.3, 0.05)


class _Biggest:
    """Stands in for the reading of a sentence: the biggest thing outside the box goes into it."""

    def __init__(self, agent: Agent) -> None:
        self._recogniser = agent.recogniser

    def task(self, text: str, scene: Scene, conversation: str | None, tool: Tool) -> Task:
        box = (Term("box", ("brown",)),)
        graph = SceneGraph(scene)
        others = [scene.objects[i].id for i in np.argsort(-graph.bulk)[1:2]]
        query = Query("put", Phrase((Term(pronoun=True),)), Phrase(box))
        return Task(query, Grounder(graph, self._recogniser, others), tool)


def evaluate(
    data: Path, episodes: int = 3, seed: int = 0, profile: str = "nano"
) -> dict[str, float]:
    """Each graspable object, alone and at life size, `episodes` times, with two motions allowed.

    An object is graspable if it is narrower than the open gripper by 5 mm, as it lies.
    """
    agent, scores = Agent(profile), Scores()
    for number, (name, file) in enumerate(tqdm(find_scans(mesh_folder(data)), disable=None)):
        scan = load_scan(file, np.inf)
        if scan.size[1] > Gripper().opening - 0.005:
            continue
        for episode in range(seed, seed + episodes):
            world = _world(np.random.default_rng([number, episode]), name, scan)
            manipulator = connect(agent, world, _CAMERAS, _Biggest(agent))
            result = manipulator.run("", max_steps=2)
            offset = world.pose(1).position - world.pose(0).position
            inside = (np.abs(offset[:2]) < np.array(_BOX[:2]) / 2).all() and result.holding is None
            scores.add("gripper", bool(inside), (name, episode, result.code.name, result.message))
    return scores.figures()


def _world(rng: np.random.Generator, name: str, scan: Scan) -> World:
    box = plain("tray", _BOX, "brown", fixed=True)
    things = [replace(box, position=np.array([0.5, rng.choice([-0.28, 0.28]), _BOX[2] / 2]))]
    standing = Thing(name, scan.size, np.array([0, 0, scan.size[2] / 2 + 0.001]), scan=scan)
    scatter(rng, things, standing, gap=0.03)
    world = World(things, Gripper())
    world.wait(1.0)
    return world
