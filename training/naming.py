"""Learns what a user calls a thing, from `object` tasks that say where it lay."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from leo_ros.agent import Agent
from leo_ros.evaluation.replay.judge import judge, object_name
from leo_ros.evaluation.replay.tasks import Presence
from leo_ros.models.things import Thing
from leo_ros.perception.scene import Scene, SceneObject

_NEAR, _NEAR_ALONE = 0.8, 0.9
"""The least cosine to some example. It must be more where nothing else was seen."""
_TWIN = 0.95
"""What is this like an example may be a second such thing, so it is no counter-example."""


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
        colors, name = object_name(task, agent.recogniser)
        # In "blue tooth dongle", a word that is not the thing's colour is part of its name.
        if colors and any(item.color not in colors for item in shown(task, scene)):
            _, name = object_name(task, agent.recogniser, colored=False)
        by_name[name].append((task, scene))
    things = {}
    for name, own in by_name.items():
        checks = list(own)
        if not agent.recogniser.knows(name):  # "Ana's mug" must not fit the other mugs.
            checks += [(replace(task, region=None, count=task.count or 1), x) for task, x in own]
        if all(judge(task, agent, scene).passed for task, scene in checks):
            continue
        examples = {item for task, scene in own for item in shown(task, scene)}
        others = [
            item
            for scene in dict.fromkeys(scene for _, scene in own)
            for item in scene.objects
            if item.embedding is not None and item not in examples and item.label != name
        ]
        things[name] = _fit([x for task, scene in own for x in shown(task, scene)], others)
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
    model = LogisticRegression(C=1000 / len(like), class_weight="balanced")
    model.fit(np.vstack([like, np.array(unlike)]), truth)
    probe = np.append(model.coef_[0], model.intercept_)
    return Thing(like, probe, np.array([min(lengths), max(lengths), _NEAR]))
