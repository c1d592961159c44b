"""Decides which object goes where for an instruction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leo_ros.errors import Ambiguous
from leo_ros.models.leo.query import Phrase, Query
from leo_ros.perception.graph import DIRECTIONS, FLAT, SceneGraph
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.skills import poses
from leo_ros.skills.grounding import Absent, CannotTell, Grounder

Move = tuple[int, int | None]
"""Indices of an object and of its destination, if it has one."""


@dataclass(frozen=True)
class Action:
    primitive: str
    """One of "pick_place", "pick", and "push", which goes from `pick` to `place`."""
    pick: poses.Pose
    place: poses.Pose | None
    object_id: int
    destination_id: int | None


def next_action(query: Query, grounder: Grounder) -> Action | None:
    """The next motion of an instruction, or None if it is carried out."""
    graph = grounder.graph
    things, targets = parties(query, grounder)
    if query.placement != "between":
        _require_alike(graph, query.target, targets)
    planned = moves(query, grounder)
    if not planned:
        return None
    _require_alike(graph, query.thing, things)
    index, target = planned[0]
    walled = (
        query.placement in ("in", "on") and target is not None and graph.sizes[target, 2] > 2 * FLAT
    )
    pushing = query.intent == "push" and target is not None and not walled
    if pushing:
        index, target = max(planned, key=lambda move: graph.distances[move])
    ids = graph.objects[index].id, None if target is None else graph.objects[target].id
    grip, yaw = poses.pick_point(graph, index), graph.yaw(index)
    if query.intent == "pick":
        return Action("pick", poses.tool_pose(graph, grip, yaw), None, *ids)
    around = (
        targets.tolist() if query.placement == "between" else [] if target is None else [target]
    )
    rest = poses.resting_place(graph, index, query.placement, around)
    base = np.array([*graph.centers[index, :2], graph.bottoms[index]])
    start, end = grip, rest + grip - base
    if pushing:
        start, end = graph.centers[index], np.array([*rest[:2], graph.centers[index, 2]])
        yaw = float(np.arctan2(end[1] - start[1], end[0] - start[0]))
    pick, place = poses.tool_pose(graph, start, yaw), poses.tool_pose(graph, end, yaw)
    return Action("push" if pushing else "pick_place", pick, place, *ids)


def _require_alike(graph: SceneGraph, phrase: Phrase, found: np.ndarray) -> None:
    """A definite "the bowl" may be either of two green bowls, but not a green one or a red one."""
    items = [graph.objects[index] for index in found]
    labels = {item.label for item in items}
    one_name = any(labels <= vocabulary().names.get(label, {label}) for label in labels)
    if phrase.quantity == "the" and items and not (one_name and len({i.color for i in items}) == 1):
        kinds = sorted({f"{item.color} {item.label}".strip() for item in items})
        raise Ambiguous(f"Which do you mean: the {' or the '.join(kinds[:6])}?")


def moves(query: Query, grounder: Grounder) -> list[Move]:
    """What is still to be moved, in order. Raises NotFound if something named is not there."""
    graph = grounder.graph
    things, targets = parties(query, grounder)
    if len(targets):
        done = _in_place(graph, query.placement, targets)
    else:
        done = (query.placement == "table") & ~graph.held.any(axis=1)
    waiting = sorted(
        things[~done[things]],
        key=lambda i: (graph.held[:, i].sum(), np.linalg.norm(graph.centers[i, :2])),
    )
    load = graph.held[:, targets].sum(axis=0)
    planned: list[Move] = []
    for index in waiting if query.thing.quantity == "all" else waiting[:1]:
        if not len(targets):
            planned.append((int(index), None))
            continue
        emptiest = np.lexsort((graph.distances[index, targets], load))[0]
        load[emptiest] += 1
        planned.append((int(index), int(targets[emptiest])))
    return planned


def parties(query: Query, grounder: Grounder) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the things to move and of the possible destinations; never the same object."""
    if not query.thing.terms:
        raise CannotTell("I cannot tell what to move.")
    if query.thing.quantity == "all":
        # "The apple and the banana": each must be there.
        for term in query.thing.terms:
            grounder.find(replace(query.thing, terms=(term,), relation="none", anchors=()))
    things = grounder.find(query.thing)
    if query.intent == "pick" or query.placement == "table":
        return things, things[:0]
    if not query.target.terms:
        raise CannotTell("I cannot tell where it should go.")
    targets = grounder.find(query.target)
    if len(other_targets := np.setdiff1d(targets, things)):
        return things, other_targets
    if len(other_things := np.setdiff1d(things, targets)):
        return other_things, targets
    if len(targets) < 2:
        raise Absent(f"second {query.target.terms[0]}")
    # "A block on a block": the lowest one stays.
    base = targets[[grounder.graph.bottoms[targets].argmin()]]
    return np.setdiff1d(things, base), base


def _in_place(graph: SceneGraph, placement: str, targets: np.ndarray) -> np.ndarray:
    if placement == "between":
        return graph.between(targets[0], targets[-1])
    if placement in DIRECTIONS:
        aligned = graph.offsets @ DIRECTIONS[placement] > 0.7 * graph.distances
        placed = graph.near & aligned
    else:
        placed = graph.near if placement == "near" else graph.held
    return placed[:, targets].any(axis=1)
