"""Made-up episodes of the three CLIPort tasks, without physics: the token head's training data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.models.leo.actions import Step
from leo_ros.models.leo.query import Phrase, Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.vocabulary import words
from leo_ros.sim import layouts, tasks
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.world import Thing
from leo_ros.skills import manipulation, token_policy
from leo_ros.skills.grips import NoGrip
from leo_ros.skills.manipulation import Action

from .samples import Sampler

_VIEWPOINT = np.array([[-1, 0, 0, 1], [0, -1, 0, 0], [0, 0, 1, 0.75], [0, 0, 0, 1]])
"""The front camera's, levelled."""


@dataclass(frozen=True)
class Decision:
    graph: SceneGraph
    words: list[str]
    notes: list[str | int]
    past: list[Step]
    step: Step


def decisions(sampler: Sampler, rng: np.random.Generator) -> Iterator[Decision]:
    """Without end. The teacher is the geometry behind the pointer head."""
    while True:
        task = rng.choice(tasks.TASKS, p=(0.45, 0.2, 0.35))
        text, things, wanted, goals = _lay_out(task, sampler, rng)
        objects = [_object(number, thing, sampler, rng) for number, thing in enumerate(things, 1)]
        query = Query("push" if task == "piles" else "put", Phrase(quantity="all"))
        past: list[Step] = []
        for _ in range(12 if task == "piles" else len(wanted)):
            graph = SceneGraph(Scene(tuple(objects), _VIEWPOINT))
            try:
                action = manipulation.motion(query, graph, wanted, goals)
            except NoGrip:
                break
            if action is None:
                break
            step = token_policy.as_step(action)
            if task != "piles" or rng.random() < 0.3:
                notes = token_policy.notes(graph, wanted, goals)
                yield Decision(graph, words(text), notes, past.copy(), step)
            past.append(step)
            for index in wanted:
                objects[index] = _after(objects[index], action, rng)


def _lay_out(
    task: str, sampler: Sampler, rng: np.random.Generator
) -> tuple[str, list[Thing], np.ndarray, np.ndarray]:
    """The instruction, the things, and the indices of those to move and of their destinations."""
    colors = rng.permutation(tasks.SEEN_COLORS).tolist()
    if task != "packing":
        text, things, wanted, goals = tasks.LAYOUTS[task](rng, colors)
        return text, things, np.array(wanted), np.array(goals)
    things = []
    tasks.scatter(rng, things, tasks.plain("tray", (*rng.uniform(0.2, 0.35, 2), 0.05), "brown"))
    names = [x for x in sampler.labels if sampler.unseen_colors.isdisjoint(x.split())]
    while len(things) < 5:
        size = (*np.sort(rng.uniform(0.03, 0.17, 2))[::-1], rng.uniform(0.02, 0.1))
        tasks.scatter(rng, things, tasks.plain(rng.choice(names), size, rng.choice(colors)))
    return f"pack the {things[1].name} in the brown box", things, np.array([1]), np.array([0])


def _object(number: int, thing: Thing, sampler: Sampler, rng: np.random.Generator) -> SceneObject:
    mesh = thing.name if thing.name in ("bowl", "tray", "square") else "box"
    local = layouts.sample(*make_mesh(mesh, thing.size), 256, rng, np.array([0.6, 0.1, 0.8]))
    points = Rotation.from_quat(thing.orientation).apply(local) + thing.position
    color = next(name for name, paint in tasks.COLORS.items() if paint == thing.color)
    return SceneObject(
        number,
        thing.position,
        thing.size,
        thing.orientation,
        points.astype(np.float32),
        layouts.paint(color, len(points), rng),
        thing.name,
        color,
        layouts.look(thing.name, sampler.recogniser, rng),
    )


def _after(item: SceneObject, action: Action, rng: np.random.Generator) -> SceneObject:
    """A pick carries its object along; a push heaps what lies in its lane at its end."""
    assert action.place is not None
    start, shift = action.pick.position, action.place.position - action.pick.position
    if action.primitive == "push":
        along = (item.center - start)[:2] @ shift[:2] / (shift @ shift)
        aside = np.linalg.norm((item.center - start - along * shift)[:2])
        if not (-0.1 < along < 1 and aside < 0.028):
            return item
        shift = (1.03 - along) * shift + (*rng.normal(0, 0.012, 2), 0)
    elif item.id != action.object_id:
        return item
    return replace(item, center=item.center + shift, points=item.points + shift.astype(np.float32))
