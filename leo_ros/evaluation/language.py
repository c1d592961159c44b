"""Question answering on generated scenes, in wording and categories that training never had."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.evaluation.questions import KINDS, Examiner, Question, Thing, fill, wording
from leo_ros.evaluation.scores import Scores
from leo_ros.evaluation.text_baseline import TextBaseline
from leo_ros.perception.scene import Scene
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim import layouts, tabletop
from leo_ros.sim.camera import Camera
from leo_ros.sim.sensor import SensorModel

CAMERA = Camera(noise=0.001)
_FIRST_SEED = 1_000_000
"""Scenes below this seed are for tuning."""
_PER_SCENE = 12
_FREE_TEXT = {"where": " is ", "describe": " across.", "scene": "I see ", "plan_tidy": "1. Put "}
"""The kinds with no single right answer, and a mark of the right form."""


def rendered(
    episodes: int = 40,
    seed: int = 0,
    profile: str = "nano",
    split: str = "test",
    baseline: bool = True,
    sensor: SensorModel | None = None,
) -> dict[str, float]:
    """From one noisy RGB-D frame a scene, through the agent's own perception."""
    agent = Agent(profile)
    scenes = (
        _look(agent, replace(CAMERA, sensor=sensor and sensor.other(count)), number)
        for count, number in enumerate(_seeds(episodes, seed, split), seed)
    )
    shown = tqdm(scenes, "scenes", episodes, disable=None)
    return _examine(agent, shown, tabletop.CATEGORIES, seed, split, baseline)


def accuracy(agent: Agent, cameras: Sequence[Camera], seed: int, split: str = "test") -> float:
    """The exact match of `rendered` alone, on one scene for each camera."""
    right = []
    for camera, number in zip(cameras, _seeds(len(cameras), seed, split), strict=True):
        scene, things = _look(agent, camera, number)
        for question in _questions(things, tabletop.CATEGORIES, split, Random(number)):
            right.append(_answer(agent, scene, question) == question.answer)
    return float(np.mean(right))


def imagined(
    episodes: int = 40,
    seed: int = 0,
    profile: str = "nano",
    split: str = "test",
    baseline: bool = True,
) -> dict[str, float]:
    """From true object maps that hold only held-out labels: the language side alone."""
    agent = Agent(profile)
    labels = [label for label in vocabulary().sizes if layouts.held_out(label)]

    def scenes() -> Iterator[tuple[Scene, list[Thing]]]:
        for rng in map(np.random.default_rng, _seeds(episodes, seed, split)):
            layout = layouts.imagine(rng, agent.recogniser, labels, int(rng.integers(4, 12)))
            pairs = zip(layout.scene.objects, layout.supports, strict=True)
            yield layout.scene, [Thing(o.label, o.color, o.center, o.size, on) for o, on in pairs]

    return _examine(
        agent, tqdm(scenes(), "scenes", episodes, disable=None), labels, seed, split, baseline
    )


def _seeds(episodes: int, seed: int, split: str) -> range:
    start = _FIRST_SEED * (split == "test") + 10_000 * seed
    return range(start, start + episodes)


def _look(agent: Agent, camera: Camera, number: int) -> tuple[Scene, list[Thing]]:
    """What the agent makes of a tabletop, and what is truly there."""
    table = tabletop.make_scene(number)
    agent.reset()
    agent.observe(camera.render(table, seed=number)[0])
    scene = agent.scene()
    turn, eye = scene.viewpoint[:3, :3], scene.viewpoint[:3, 3]
    things = []
    for b in table.bodies:
        support = b.support - 1 if b.support else None
        things.append(Thing(b.category, b.color, (b.position - eye) @ turn, b.size, support))
    return scene, things


def _questions(
    things: list[Thing], labels: Sequence[str], split: str, rng: Random
) -> list[Question]:
    examiner = Examiner(things, labels, split, rng)
    return list(filter(None, map(examiner.question, rng.sample(KINDS, len(KINDS)))))[:_PER_SCENE]


def _answer(agent: Agent, scene: Scene, question: Question, check: bool = True) -> str:
    agent.reset()
    return [agent.ask(turn, scene, check=check).text for turn in question.turns][-1]


def _examine(
    agent: Agent,
    scenes: Iterable[tuple[Scene, list[Thing]]],
    labels: Sequence[str],
    seed: int,
    split: str,
    baseline: bool,
) -> dict[str, float]:
    scores, rng = Scores(), Random(seed)
    reader = TextBaseline(agent.nano.model.nano) if baseline else None
    for scene, things in scenes:
        for question in _questions(things, labels, split, rng):
            for name, check in (("exact_match", True), ("exact_match_unchecked", False)):
                answer = _answer(agent, scene, question, check)
                scores.add(
                    name, answer == question.answer, (question.turns, question.answer, answer)
                )
                if check and any(map(layouts.held_out, question.labels)):
                    scores.add("exact_match_held_out_labels", answer == question.answer)
            if reader:
                scores.add("exact_match_graph_as_text", reader.matches(scene, question))
        if not scene.objects:
            continue
        kind, item = rng.choice(list(_FREE_TEXT)), rng.choice(scene.objects)
        text = fill(rng.choice(wording(split)[kind]), item.color, item.label)
        own, final = (agent.ask(text, scene, None, check=check).text for check in (False, True))
        scores.add("free_text_on_topic", _FREE_TEXT[kind] in final, (text, final))
        scores.add("free_text_passes_check", own == final, (own, final))
    return scores.figures()
