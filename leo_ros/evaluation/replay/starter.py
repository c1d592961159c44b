"""A first tasks file, made of what the agent sees and does at the end of a recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import yaml

from leo_ros.agent import Agent
from leo_ros.errors import InputError, NotFound
from leo_ros.evaluation.replay.judge import judge
from leo_ros.evaluation.replay.regions import rounded
from leo_ros.evaluation.replay.session import Session
from leo_ros.evaluation.replay.tasks import TasksFile, parse_task
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.vocabulary import plural, vocabulary

_MOST_OBJECTS, _MOST_OTHERS = 30, 3
_PARTS = ("all the doors", "all the drawers", "all the handles")
_HEAD = """\
# This is what leo_ros saw, not what is true: correct what is wrong, and add what it missed.
# Lengths are metres. Give a task `at: SECONDS` to check it before the end of the recording.
"""
_EXAMPLES = {
    "object": "- object: red mug\n  region: {center: [0.5, 0.1, 0.05], radius: 0.05}",
    "question": "- question: How many mugs are there?\n  at: 2.5\n  answers: [2]",
    "instruction": (
        "- instruction: Put the mug in the box.\n  pick: {center: [0.5, 0.1], radius: 0.05}\n"
        "  place: {center: [0.4, -0.2], size: [0.3, 0.2]}"
    ),
    "part": (
        "- part: the handle of the top drawer\n"
        "  box: {center: [0.9, 0.0, 0.7], size: [0.03, 0.14, 0.02]}"
    ),
    "goal": "- goal: Go to the sofa.\n  target: {center: [3.0, 1.5], radius: 0.5}",
}


def starting_file(session: Session) -> str:
    """Only tasks that pass now are written. A kind that has none gets an example in comments."""
    agent, scene, settings = session.agent, session.scene, session.settings
    tasks = [
        task for task in _proposals(agent, scene) if judge(parse_task(task), agent, scene).passed
    ]
    head: dict[str, Any] = {"version": 1, "frame": scene.frame_id}
    head["camera"] = {key: name for key, name in vars(settings.camera).items() if name}
    for key in ("start", "end", "rate"):
        if getattr(settings, key) != getattr(TasksFile, key):
            head[key] = getattr(settings, key)
    head = {key: value for key, value in head.items() if value} | {"thresholds": {"overall": 1.0}}
    blocks = [_dump([task]) for task in tasks]
    for kind, example in _EXAMPLES.items():
        if not any(kind in task for task in tasks):
            blocks.append("".join(f"# {line}\n" for line in example.splitlines()))
    return _HEAD + _dump(head) + "\ntasks:\n" + "\n".join(blocks)


def _proposals(agent: Agent, scene: Scene) -> Iterator[dict[str, Any]]:
    things = sorted(scene.objects, key=lambda thing: (thing.label == "object", -thing.size.max()))
    for thing in things[:_MOST_OBJECTS]:
        yield {"object": thing.title, "region": _around(thing, thing.center)}
    if not things:
        yield {"object": "anything", "count": 0}
    named = [thing for thing in things if thing.label != "object"]
    for label, _ in Counter(thing.label for thing in named).most_common(_MOST_OTHERS):
        question = f"How many {plural(label)} are there?"
        yield {"question": question, "answers": [agent.ask(question, scene, None).text]}
    titles = Counter(thing.title for thing in named)
    unique = [thing for thing in named if titles[thing.title] == 1]
    small = [thing for thing in unique if thing.size.max() < 0.5]
    if holder := next((thing for thing in small if thing.label in vocabulary().hollow), None):
        moved = [thing for thing in reversed(small) if thing.size[0] < 0.8 * holder.size[1]]
        for thing in moved[:_MOST_OTHERS]:
            text = f"Put the {thing.title} in the {holder.title}."
            with suppress(NotFound, InputError):
                if (action := agent.act(text, scene, None)) and action.place:
                    pick, place = action.pick.position, action.place.position
                    regions = {"pick": _around(thing, pick), "place": _around(holder, place)}
                    yield {"instruction": text, **regions}
    for thing in [thing for thing in unique if thing not in small][:_MOST_OTHERS]:
        yield {"goal": f"Go to the {thing.title}.", "target": _around(thing, thing.center[:2])}
    for text in _PARTS if not things or any(x.size.min() > 0.15 for x in things) else ():
        with suppress(NotFound, InputError):
            yield {"part": text, "box": [_box(part) for part in agent.ground(text)]}


def _box(part: Part) -> dict[str, list[float]]:
    values = part.pose.position, part.size.clip(0.001), part.pose.orientation
    return dict(zip(("center", "size", "orientation"), map(rounded, values), strict=True))


def _around(thing: SceneObject, point: np.ndarray) -> dict[str, Any]:
    return {"center": rounded(point), "radius": round(max(float(thing.size.max()) / 2, 0.03), 2)}


class _Dumper(yaml.SafeDumper):
    """Writes each region, and each list of values, on one line."""

    def represent_data(self, data: Any) -> yaml.Node:
        node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = "center" in data or (isinstance(data, list) and type(data[0]) is str)
        return node


def _dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=200)
