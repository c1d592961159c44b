"""The recipe `nano-tune`: goes on from trained weights, with samples from recordings."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from torch import Tensor

from leo_ros.agent import Agent
from leo_ros.errors import InputError
from leo_ros.evaluation.replay.results import printable
from leo_ros.evaluation.replay.tasks import Presence, Task
from leo_ros.models import checkpoints, packs, things
from leo_ros.models.cache import digest
from leo_ros.models.leo import nano_weights
from leo_ros.models.leo.nano import Nano, NanoConfig
from leo_ros.models.leo.nano_inputs import ObjectInputs
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene

from . import card, loop, naming, nano, packing, readings, recordings
from .samples import Sample, Sampler
from .stage import Batch, Stage

STEPS, RATE = 100, 2e-4
_OWN = 4
"""The most of the user's sentences in one row."""
Lessons = dict[SceneGraph, list[Sample]]


def train(folders: Sequence[Path], out: Path, steps: int | None, profile: str = "nano") -> None:
    """Learns the names of things first, so that the sentences may use them."""
    agent = Agent(profile)
    start = agent.profile.acting / nano_weights.FILE
    if out.resolve() == agent.profile.acting.resolve():
        raise InputError(f"{out} holds the weights that tuning starts from. Choose another folder.")
    new = naming.learn(_sightings(folders, agent), agent)
    known = agent.recogniser.things | new
    agent.recogniser = things.TaughtRecogniser(agent.recogniser.model, known)
    lessons = _lessons(folders, agent)
    if not lessons and not new:
        raise InputError("The samples hold no new object, question, instruction or goal to learn.")
    about = f"{len(new)} names and {sum(map(len, lessons.values()))} sentences from recordings"
    print(f"learning {about}", file=sys.stderr)

    (config, weights), done = packs.read(start, NanoConfig), {}
    if lessons:
        model, sampler = nano.untrained()
        checkpoints.overwrite(model.own_tensors(), weights, str(start))
        stage = _stage(model, sampler, lessons, agent, steps or STEPS)
        sources = (path.read_bytes() for path in [start, *(f / recordings.INDEX for f in folders)])
        loop.run(stage, out / f"checkpoints-{stage.settings.steps}-{digest(*sources)}")
        config, weights, done[stage.name] = model.nano, model.own_tensors(), stage.settings
    if loop.is_main():
        out.mkdir(parents=True, exist_ok=True)
        things.save(out, known)
        packs.write(out / nano_weights.FILE, weights, config)
        card.write(out, "nano-tune", f"Nano, tuned on {about}.", config.base, done, nano.PROFILE)


def _stage(model: Nano, sampler: Sampler, lessons: Lessons, agent: Agent, steps: int) -> Stage:
    """Each step has a row on a recorded map, and the rows of instruction tuning, lest it forget."""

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

    return nano.speaking("tune", model, tune, steps, RATE, nano.ROWS + 1)


def _sightings(folders: Sequence[Path], agent: Agent) -> list[tuple[Presence, Scene]]:
    found = []
    for task, scene in chain(*(recordings.load(x, agent, naming.teaches) for x in folders)):
        if isinstance(task, Presence) and naming.shown(task, scene):
            found.append((task, scene))
        else:
            _leave_out(task, "its region does not hold just that thing")
    return found


def _lessons(folders: Sequence[Path], agent: Agent) -> Lessons:
    """The maps are read anew, as the names just learnt change their labels."""
    lessons: Lessons = {}
    graph = None
    for task, scene in chain(*(recordings.load(x, agent, readings.teaches) for x in folders)):
        graph = graph if graph and graph.scene is scene else SceneGraph(scene)
        if sample := readings.explain(task, graph, agent):
            lessons.setdefault(graph, []).append(sample)
        else:
            _leave_out(task, "no likely reading passes it")
    return lessons


def _leave_out(task: Task, cause: str) -> None:
    print(printable(f"left out, as {cause} on its map: {task.name}"), file=sys.stderr)
