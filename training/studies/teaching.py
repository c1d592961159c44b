"""Teaches nano a phrase and an object from simulated bags, and measures the gain and the cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from leo_ros.agent import Agent
from leo_ros.evaluation import cliport, language
from leo_ros.evaluation.manipulation import mesh_folder
from leo_ros.evaluation.replay.judge import judge
from leo_ros.evaluation.replay.regions import Region
from leo_ros.evaluation.replay.session import Session
from leo_ros.evaluation.replay.tasks import Instruction, Presence, Question, Task, TasksFile
from leo_ros.evaluation.scores import Scores
from leo_ros.sensors.playback import Playback
from leo_ros.sensors.recorder import Recorder
from leo_ros.sim import tasks
from leo_ros.sim.camera import look_at
from leo_ros.sim.scans import find_scans
from leo_ros.sim.world import FRONT, World

from .. import tuning
from ..recordings import SampleWriter

PHRASE, NAME = "Audit the {} {}s.", "zorblet"
"""The first asks for a count. The second is put to a scanned object."""
_BAGS, _VIEWS = 10, 5
_TRAINING = 2_000_000
"""Apart from the seeds of scoring."""
Scene = tuple[World, list[Task]]


def evaluate(
    data: Path, episodes: int = 30, seed: int = 0, profile: str = "nano"
) -> dict[str, float]:
    """Each lesson has 50 samples, and a test on `episodes` other scenes. `seed` picks the object.

    `cost` is the largest fall among the scores of `leo eval language` and `leo eval cliport`.
    """
    scans = find_scans(mesh_folder(data))
    taught, *others = (scans[n] for n in np.random.default_rng(seed).permutation(len(scans)))

    def with_object(number: int) -> Scene:
        """Training scenes hold half of the other scans, so a test has things that were not seen."""
        rng = np.random.default_rng([seed, number])
        among = others[: len(others) // 2] if number >= _TRAINING else others
        files = dict([taught, *(among[n] for n in rng.permutation(len(among)))])
        world = tasks.packing(rng, files).world
        place = Region(tuple(world.pose(1).position[:2]), 0.06)
        if number >= _TRAINING:
            return world, [Presence(object=NAME, region=place)] * _VIEWS
        reach = replace(place, radius=world.things[1].size[0] / 2 + 0.01)
        order = Instruction(instruction=f"Pack the {NAME} in the brown box.", pick=reach)
        return world, [order, Presence(object=NAME, count=1)]

    figures, before = {}, _other_scores(data, episodes, seed, profile)
    with TemporaryDirectory(prefix="leo-") as name:
        for lesson, scene in (("phrase", _with_phrase), ("object", with_object)):
            folder = Path(name, lesson)
            samples = [
                _record(*scene(_TRAINING + n), folder / str(n), profile) for n in range(_BAGS)
            ]
            began = perf_counter()
            tuning.train(samples, folder, None, profile)
            figures[f"{lesson}_minutes"] = (perf_counter() - began) / 60
            tuned = str(folder / "profile.yaml")
            numbers = range(1000 * seed, 1000 * seed + episodes)
            figures |= _passed(lesson, scene, numbers, {"before": profile, "after": tuned})
            after = _other_scores(data, episodes, seed, tuned)
            figures[f"{lesson}_cost"] = max(before[key] - after[key] for key in before)
    return figures


def _with_phrase(number: int) -> Scene:
    world = tasks.make_episode("bowls", "seen", number).world
    names = {paint: name for name, paint in tasks.COLORS.items()}
    kinds = [(names[thing.color], thing.name) for thing in world.things]
    asked = [*dict.fromkeys(kinds)][:_VIEWS]
    return world, [
        Question(question=PHRASE.format(*kind), answers=(str(kinds.count(kind)),)) for kind in asked
    ]


def _record(world: World, wanted: Sequence[Task], folder: Path, profile: str) -> Path:
    """A bag from a camera that moves round the table, replayed with a task at each frame."""
    folder.mkdir(parents=True)
    with Recorder(folder / "bag") as bag:
        for second, angle in enumerate(np.linspace(-1, 1, len(wanted))):
            eye = (0.45 + 0.55 * np.cos(angle), 0.55 * np.sin(angle), 0.75)
            frame, _ = world.render(replace(FRONT, pose=look_at(eye, (0.45, 0, 0))))
            bag.write(replace(frame, stamp=1.0 + second))
    timed = [replace(task, at=float(n), name=f"task {n}") for n, task in enumerate(wanted)]
    agent = Agent(profile)
    samples = SampleWriter(agent)
    with Playback(folder / "bag") as playback:
        Session(agent, playback, TasksFile(tasks=tuple(timed)), [samples]).run()
    samples.save(folder / "samples")
    return folder / "samples"


def _passed(
    lesson: str, scene: Callable[[int], Scene], numbers: range, profiles: dict[str, str]
) -> dict[str, float]:
    scores, agents = Scores(), {when: Agent(profile) for when, profile in profiles.items()}
    for world, wanted in map(scene, numbers):
        frame, _ = world.render()
        for when, agent in agents.items():
            agent.reset()
            agent.observe(frame)
            for task in wanted:
                verdict = judge(task, agent, agent.scene())
                scores.add(f"{lesson}_{when}", verdict.passed, (task.text, verdict.got))
    return scores.figures()


def _other_scores(data: Path, episodes: int, seed: int, profile: str) -> dict[str, float]:
    found = language.imagined(episodes, seed, profile, baseline=False)
    found |= cliport.evaluate(data, episodes, seed, profile)
    return {key: share for key, share in found.items() if not key.endswith("_cases")}
