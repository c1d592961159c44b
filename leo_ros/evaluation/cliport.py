"""Instructions and questions on recorded frames of CLIPort's put-block-in-bowl task."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.errors import InputError, LeoError, NotFound
from leo_ros.evaluation.questions import Examiner, Thing, fill, wording
from leo_ros.evaluation.scores import Scores
from leo_ros.perception.colors import COLORS
from leo_ros.sensors.files import read
from leo_ros.skills.manipulation import Action

_ABSENT = (
    *("banana", "mug", "ball", "bottle", "box", "plate"),
    *("spoon", "apple", "cup", "sponge", "llama"),
)
_KINDS = (
    *("count", "count_noun", "count_color", "exists", "exists_noun"),
    *("color", "color_in", "color_nearest"),
)
_TOLERANCE = 0.003
"""A pick counts within this distance of the block's true box."""


def evaluate(
    data: Path, episodes: int = 12, seed: int = 0, profile: str = "nano", split: str = "test"
) -> dict[str, float]:
    """`episodes` is the number of frames of each variant. The agent gets only images and words."""
    agent, scores, rng = Agent(profile), Scores(), Random(seed)
    for folder, truth, _ in shown(agent, data, "put-block-in-bowl-*seen-colors", episodes):
        variant = folder.parent.name.split("-")[-2]
        outcome = _attempt(agent, truth["instruction"])
        scores.add(f"bowls_{variant}", _right(outcome, truth), (folder, outcome))
        _instructions(agent, truth, split, rng, scores)
        examiner = Examiner(_things(truth, agent), ("block", "bowl", *_ABSENT[:-1]), split, rng)
        for question in filter(None, map(examiner.question, _KINDS * 2)):
            answer = agent.ask(question.turns[0], conversation=None).text
            scores.add("questions", answer == question.answer, (folder.name, question, answer))
    return scores.figures()


def shown(
    agent: Agent, data: Path, pattern: str, count: int
) -> Iterator[tuple[Path, dict[str, Any], np.ndarray]]:
    """The first frames of each variant, each alone in the map: its folder, truth and mapped ids."""
    variants = sorted(data.glob(f"cliport/{pattern}"))
    if not (files := [x for each in variants for x in sorted(each.glob("*/frame.json"))[:count]]):
        raise InputError(f"{data} has no cliport/{pattern} frames.")
    for file in tqdm(files, pattern, disable=None):
        agent.reset()
        yield file.parent, json.loads(file.read_bytes()), agent.observe(next(read(file.parent)))


def _instructions(
    agent: Agent, truth: dict[str, Any], split: str, rng: Random, scores: Scores
) -> None:
    items = {item["id"]: item for item in truth["objects"]}
    block, bowl = items[truth["pick_ids"][0]], items[truth["goal_regions"][0]["object_id"]]
    named = [block["color"], "block", bowl["color"], "bowl"]
    for template in rng.sample(wording(split)["put_in"], 10):
        text = fill(template, named[0], rng.choice(["block", "block", "cube"]), *named[2:])
        outcome = _attempt(agent, text)
        scores.add("reworded", _right(outcome, truth), (text, outcome))
    for slot, template in zip([0, 1, 2, 3], rng.sample(wording(split)["put_in"], 4), strict=True):
        present = {item["color"] for item in items.values() if item["category"] == named[slot | 1]}
        changed = named.copy()
        changed[slot] = rng.choice(_ABSENT if slot % 2 else sorted(set(COLORS) - present))
        outcome = _attempt(agent, text := fill(template, *changed))
        scores.add("not_found", isinstance(outcome, NotFound), (text, outcome))
    for template in rng.sample(wording(split)["no_motion"], 3):
        outcome = _attempt(agent, text := fill(template, *named))
        scores.add("no_unasked_motion", not isinstance(outcome, Action), text)


def _attempt(agent: Agent, text: str) -> Action | LeoError | None:
    try:
        return agent.act(text, conversation=None)
    except LeoError as error:
        return error


def _right(action: Action | LeoError | None, truth: dict[str, Any]) -> bool:
    if not isinstance(action, Action) or action.primitive != "pick_place" or action.place is None:
        return False
    picked = any(
        _contains(item, action.pick.position)
        for item in truth["objects"]
        if item["id"] in truth["pick_ids"]
    )
    spot = action.place.position[:2]
    return picked and any(
        np.linalg.norm(spot - goal["center"][:2]) <= goal["radius"]
        for goal in truth["goal_regions"]
    )


def _contains(item: dict[str, Any], point: np.ndarray) -> bool:
    local = Rotation.from_quat(item["orientation_xyzw"]).inv().apply(point - item["position"])
    return bool((np.abs(local) <= np.array(item["size"]) / 2 + _TOLERANCE).all())


def _things(truth: dict[str, Any], agent: Agent) -> list[Thing]:
    items, view = truth["objects"], agent.scene().viewpoint
    places = np.array([item["position"] for item in items])
    things = []
    for item, place in zip(items, places, strict=True):
        around = np.flatnonzero(np.linalg.norm((places - place)[:, :2], axis=1) < 0.045)
        bowls = [int(i) for i in around if items[i]["category"] == "bowl" != item["category"]]
        center = (place - view[:3, 3]) @ view[:3, :3]
        size, bowl = np.array(item["size"]), next(iter(bowls), None)
        things.append(Thing(item["category"], item["color"], center, size, bowl))
    return things
