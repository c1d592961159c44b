"""Puts one task to the agent, and says whether what came back is what was expected."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from leo_ros.agent import Agent
from leo_ros.errors import InputError, NotFound
from leo_ros.evaluation.replay.regions import Region, path, spot
from leo_ros.evaluation.replay.tasks import Goal, Grounding, Instruction, Presence, Question, Task
from leo_ros.models.recognition import Recogniser
from leo_ros.perception.oriented import EDGES, iou
from leo_ros.perception.scene import Scene
from leo_ros.perception.vocabulary import join, vocabulary, words
from leo_ros.skills.manipulation import Action
from leo_ros.skills.token_search import TokenSearch

_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
_SPELLINGS = {word: str(number) for number, word in enumerate(_NUMBERS.split())} | {"gray": "grey"}


@dataclass(frozen=True, eq=False)
class Verdict:
    passed: bool
    got: str
    object_ids: Sequence[int] = ()
    lines: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, 3)))
    """What the agent gave, drawn as by `Region.outline`."""
    action: Action | None = None


def judge(task: Task, agent: Agent, scene: Scene) -> Verdict:
    """A ModelError is no verdict on the task, and is passed on."""
    try:
        match task:
            case Presence():
                return _presence(task, agent, scene)
            case Question():
                answer = agent.ask(task.question, conversation=task.conversation)
                return Verdict(accepts(task, answer.text), answer.text, answer.object_ids)
            case Instruction():
                return judge_action(task, agent.act(task.text, scene, task.conversation), scene)
            case Grounding():
                return _grounding(task, agent)
            case Goal():
                return _goal(task, agent, scene)
    except (NotFound, InputError) as refusal:
        return Verdict(getattr(task, "outcome", None) == "refused", f"refused: {refusal}")
    raise TypeError(task)


def expectation(task: Task) -> str:
    if outcome := getattr(task, "outcome", None):
        return "a refusal" if outcome == "refused" else "nothing left to do"
    match task:
        case Presence():
            amount = "at least one" if task.count is None else f"exactly {task.count}"
            return f"{amount} {task.region or 'in the map'}"
        case Question():
            mentioned = task.mentions and f"a mention of {' and '.join(task.mentions)}"
            return ", with ".join(filter(None, [" or ".join(task.answers), mentioned or ""]))
        case Grounding():
            boxes = " and ".join(str(box).removeprefix("in ") for box in task.box)
            return f"{boxes}, at IoU {task.iou:g} or more"
    return "; ".join(f"{key} {region}" for key, region in task.regions.items())


def accepts(task: Question, answer: str) -> bool:
    """Case, punctuation, articles and the way that a number is written do not count."""
    said = _plain(answer)
    matches = not task.answers or said in map(_plain, task.answers)
    return matches and all(_plain(mention) in said for mention in task.mentions)


def judge_action(task: Instruction, action: Action | None, scene: Scene) -> Verdict:
    if action is None:
        return Verdict(task.outcome == "done", "nothing left to do")
    things = {thing.id: thing for thing in scene.objects}
    passed, told, spots = task.outcome is None, [], []
    for key, pose, id, region in (
        ("pick", action.pick, action.object_id, task.pick),
        ("place", action.place, action.destination_id, task.place),
    ):
        if pose is None:
            passed &= region is None
            continue
        passed &= not (region and region.miss(pose.position))
        what = f" ({things[id].title})" if id in things else ""
        told.append(f"{key} at {_located(pose.position, region)}{what}")
        spots.append(pose.position)
    ids = [id for id in (action.object_id, action.destination_id) if id is not None]
    return Verdict(passed, "; ".join(told), ids, path(np.array([spots[0], *spots])), action)


def object_name(
    task: Presence, recogniser: Recogniser, colored: bool = True
) -> tuple[tuple[str, ...], str]:
    """The colours and the name, given as `leo segment` lists things: a colour, if any, first."""
    name = join([word for word in words(task.object) if word[-1].isalnum()])
    name = name.partition(" ")[2] if name.startswith(("a ", "an ", "the ")) else name
    color, _, rest = name.partition(" ")
    if colored and rest and color in vocabulary().colors and not recogniser.knows(name):
        return vocabulary().colors[color], rest
    return (), name


def _presence(task: Presence, agent: Agent, scene: Scene) -> Verdict:
    (colors, name), things = object_name(task, agent.recogniser), list(scene.objects)
    if things and name not in vocabulary().anything:
        fitting = agent.recogniser.fits(name, things)
        things = [thing for thing, fits in zip(things, fitting, strict=True) if fits]
    things = [thing for thing in things if not colors or thing.color in colors]
    region = task.region
    found = [thing for thing in things if not (region and region.miss(thing.center))]
    passed = bool(found) if task.count is None else len(found) == task.count
    shown, got = found, f"{len(found)}: " if found else "none"
    if region and not found:
        there = [thing for thing in scene.objects if not region.miss(thing.center)]
        shown = there or sorted(things, key=lambda thing: region.miss(thing.center))[:1]
        got += "; the region holds the " if there else "; the nearest is the " * bool(shown)
    listing = [f"{thing.title} at {_located(thing.center, region)}" for thing in shown[:8]]
    return Verdict(passed, got + ", ".join(listing), [thing.id for thing in shown])


def _grounding(task: Grounding, agent: Agent) -> Verdict:
    """Each box needs a part of its own, and no part may be left over."""
    parts = agent.ground(task.part)
    shares = np.array([[iou(part.corners, box.box.corners) for box in task.box] for part in parts])
    best = dict(zip(*linear_sum_assignment(shares + (shares >= task.iou), True), strict=True))
    passed = len(parts) == len(task.box) and all(shares[pair] >= task.iou for pair in best.items())
    told = [
        f"{part.label} at {spot(part.corners.mean(axis=0))}"
        + (f", IoU {shares[index, best[index]]:.2f}" if index in best else ", not expected")
        for index, part in enumerate(parts)
    ]
    lines = np.concatenate([part.corners[EDGES] for part in parts])
    return Verdict(passed, "; ".join(told), lines=lines)


def _goal(task: Goal, agent: Agent, scene: Scene) -> Verdict:
    """A recording cannot be steered, so the plan is judged: to which thing, and where it ends."""
    search = agent.search(task.goal, task.base_radius, scene, conversation=None)
    search = search.planner if isinstance(search, TokenSearch) else search
    if not (floor := agent.floor()).cells.size:
        return Verdict(False, "no floor is mapped; that needs frames with a pose, which show one")
    (dx, dy), (x, y) = scene.viewpoint[:2, 0], scene.viewpoint[:2, 3]
    decision = search.decide(scene, floor, np.array([x, y, np.arctan2(dy, dx)]))
    if (target := decision.target) is None:
        return Verdict(task.outcome == "refused", "no such thing is mapped within reach")
    route = decision.route.points
    misses = (
        task.target and task.target.miss(target.center),
        task.stop and task.stop.miss(route[-1]),
    )
    way = np.linalg.norm(np.diff(route, axis=0), axis=1).sum()
    got = (
        f"the {target.title} at {_located(target.center, task.target)}; "
        f"stop at {_located(route[-1], task.stop)} after {way:.1f} m"
    )
    lines = path(np.pad(route, ((0, 0), (0, 1))))
    return Verdict(task.outcome is None and not any(misses), got, [target.id], lines)


def _located(point: np.ndarray, region: Region | None) -> str:
    miss = region.miss(point) if region else 0
    return spot(point) + (f", {miss:.3f} m outside" if miss else "")


def _plain(text: str) -> str:
    kept = (word for word in words(text) if word[-1].isalnum() and word not in ("a", "an", "the"))
    return f" {' '.join(_SPELLINGS.get(word, word) for word in kept)} "
