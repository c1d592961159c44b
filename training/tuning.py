"""The recipe `nano-tune`: goes on from trained weights, with samples from recordings mixed in."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from torch import Tensor

from leo_ros.agent import Agent
from leo_ros.errors import InputError
from leo_ros.evaluation.replay.results import printable
from leo_ros.models import checkpoints
from leo_ros.models.cache import digest
from leo_ros.models.leo import nano_weights
from leo_ros.models.leo.nano_inputs import ObjectInputs
from leo_ros.perception.graph import SceneGraph

from . import loop, nano, packing, readings, recordings
from .samples import Sample
from .stage import Batch

STEPS, RATE = 100, 2e-4
_OWN = 4
"""The most of the user's sentences in one row."""
Lessons = dict[SceneGraph, list[Sample]]


def train(folders: Sequence[Path], out: Path, steps: int | None, profile: str = "nano") -> None:
    """Each step has a row on a recorded map, and the rows of instruction tuning, lest it forget."""
    agent = Agent(profile)
    start = agent.profile.acting / nano_weights.FILE
    if out.resolve() == agent.profile.acting.resolve():
        raise InputError(f"{out} holds the weights that tuning starts from. Choose another folder.")
    lessons = _lessons(folders, agent)
    model, sampler = nano.untrained()
    state, weights = model.own_tensors(), checkpoints.read(str(start))
    checkpoints.check({name: x.shape for name, x in state.items()}, weights, str(start))
    for name, tensor in state.items():
        tensor.copy_(weights[name])

    def tune(batch: Batch) -> dict[str, Tensor]:
        if batch.slots[0] < nano.ROWS:
            return nano.instruct(model, sampler, batch)
        rng = batch.rng()
        (graph,) = rng.choices(list(lessons), list(map(len, lessons.values())))
        objects = ObjectInputs.of(graph, agent.recogniser, model.config.pointnet.points)
        own = rng.sample(lessons[graph], min(len(lessons[graph]), _OWN))
        scene = packing.encode_scene(model, objects)
        others = iter(lambda: sampler.speaking("sentence", graph, scene.shapes, rng), None)
        return packing.losses(model, scene, chain(own, others), nano.ROW)

    steps = steps or STEPS
    sources = (path.read_bytes() for path in [start, *(f / recordings.INDEX for f in folders)])
    folder = out / f"checkpoints-{steps}-{digest(*sources)}"
    folder.mkdir(parents=True, exist_ok=True)
    stage = nano.speaking("tune", model, tune, steps, RATE, nano.ROWS + 1)
    loop.run(stage, folder)
    nano.write(model, out, "nano-tune", "Nano, tuned on recordings.", {"tune": stage.settings})


def _lessons(folders: Sequence[Path], agent: Agent) -> Lessons:
    lessons: Lessons = {}
    graph = None
    for task, scene in chain(*(recordings.load(folder, agent) for folder in folders)):
        if readings.teaches(task):
            graph = graph if graph and graph.scene is scene else SceneGraph(scene)
            if sample := readings.explain(task, graph, agent):
                lessons.setdefault(graph, []).append(sample)
            else:
                warning = f"left out, as no likely reading passes it on its map: {task.name}"
                print(printable(warning), file=sys.stderr)
    if not lessons:
        raise InputError("The samples hold no question, instruction or goal that can be learnt.")
    print(f"learning {sum(map(len, lessons.values()))} sentences", file=sys.stderr)
    return lessons
