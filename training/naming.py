"""Learns what a user calls a thing, from `object` tasks that say where it lay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from leo_ros.agent import Agent
from leo_ros.evaluation.replay.judge import judge, object_name
from leo_ros.evaluation.replay.tasks import Presence, Task
from leo_ros.models.things import Thing
from leo_ros.perception.scene import Scene, SceneObject

_NEAR, _NEAR_ALONE = 0.8, 0.9
"""The least cosine to some example. It must be more where nothing else was seen."""
_TWIN = 0.95
"""What is this like an example may be a second such thing, so it is no counter-example."""


def teaches(task: Task) -> bool:
    return isinstance(task, Presence) and bool(task.region) and task.count != 0


def shown(task: Presence, scene: Scene) -> list[SceneObject]:
    """The things in the task's region, or none unless there are as many as it speaks of."""
    assert task.region
    inside = [item for item in scene.objects if not task.region.miss(item.center)]
    seen = len(inside) == (task.count or 1) and all(x.embedding is not None for x in inside)
    return inside if seen else []


def learn(samples: Sequence[tuple[Presence, Scene]], agent: Agent) -> dict[str, Thing]:
    """A name that works already is left as it is."""
    by_name = defaultdict(list)
    for task, scene in samples:
        (colors, name), items = object_name(task, agent.recogniser), shown(task, scene)
        # In "blue tooth dongle", a word that is not the thing's colour is part of its name.
        if colors and any(item.color not in colors for item in items):
            _, name = object_name(task, agent.recogniser, colored=False)
        by_name[name].append((task, scene, items))
    things = {}
    for name, own in by_name.items():
        checks = [(task, scene) for task, scene, _ in own]
        if not agent.recogniser.knows(name):  # "Ana's mug" must not fit the other mugs.
            checks += [(replace(x, region=None, count=x.count or 1), scene) for x, scene in checks]
        if all(judge(task, agent, scene).passed for task, scene in checks):
            continue
        examples = [item for *_, items in own for item in items]
        others = [
            item
            for scene in dict.fromkeys(scene for _, scene, _ in own)
            for item in scene.objects
            if item.embedding is not None and item not in examples and item.label != name
        ]
        things[name] = _fit(examples, others)
    return things


def _fit(examples: Sequence[SceneObject], others: Sequence[SceneObject]) -> Thing:
    like = np.unique(np.array([item.embedding for item in examples]), axis=0)
    unlike = [x.embedding for x in others if (like @ x.embedding).max() < _TWIN]
    lengths = [item.size.max() for item in examples]
    if not unlike:
        always = np.append(np.zeros(like.shape[1]), 10)
        return Thing(like, always, np.array([min(lengths), max(lengths), _NEAR_ALONE]))
    truth = np.arange(len(like) + len(unlike)) < len(like)
    # The penalty is that of ten examples, however many there are.
    model = LogisticRegression(class_weight="balanced")
    model.fit(np.vstack([like, np.array(unlike)]), truth, np.full(len(truth), 1000 / len(like)))
    probe = np.append(model.coef_[0], model.intercept_)
    return Thing(like, probe, np.array([min(lengths), max(lengths), _NEAR]))
