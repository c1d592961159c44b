"""Decides which object goes where for an instruction."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from leo_ros.errors import Ambiguous
from leo_ros.models.leo.query import Phrase, Query
from leo_ros.models.recognition import is_hollow
from leo_ros.perception.graph import DIRECTIONS, FLAT, SceneGraph
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.skills import grips, pieces, poses, pushes
from leo_ros.skills.grounding import Absent, CannotTell, Grounder
from leo_ros.skills.tools import Gripper, Spatula, Suction, Tool

Move = tuple[int, int | None]
"""Indices of an object and of its destination, if it has one."""
_SKIM = 0.003
"""Height of a pushing tool's tip over the support."""
SWEEP_GAP = 0.008
"""How far behind the spot at which a sweep starts the blade meets the first piece."""
_CRUMB = 0.035
"""The height of the tallest thing that is swept as part of a pile."""
_PILE = 4
_CLEAR_LEAD = 0.5
"""In logits. Of unlike things that match a name more evenly, none is "the" one."""


@dataclass(frozen=True)
class Action:
    primitive: str
    """One of "pick_place", "pick", "push", "open" and "close". The last three end at `place`."""
    pick: poses.Pose
    place: poses.Pose | None
    object_id: int
    destination_id: int | None
    width: float = 0.0
    """How far a gripper opens before it closes. For a push, how far behind `pick` contact is."""
    path: tuple[poses.Pose, ...] = ()
    """For "open" and "close": the handle's way, from `pick` to `place`."""


def next_action(query: Query, grounder: Grounder, tool: Tool | None = None) -> Action | None:
    """The next motion of an instruction, or None if it is carried out."""
    return motion(query, grounder.graph, *choose(query, grounder), tool)


def choose(query: Query, grounder: Grounder) -> tuple[np.ndarray, np.ndarray]:
    """As `parties`, but raises Ambiguous rather than guess between unlike things."""
    graph = grounder.graph
    things, targets = parties(query, grounder)
    things = _narrow(query.thing, things, grounder)
    if query.placement != "between":
        if query.placement == "in" and query.target.quantity == "the":
            # Of two that are nested, either will do. The inner may be just the other's floor.
            nested = graph.inside[np.ix_(targets, targets)].any(axis=1)
            targets = targets if nested.all() else targets[~nested]
        targets = _narrow(query.target, targets, grounder)
        _require_alike(graph, query.target, targets)
    if _sweeping(query, graph, things, targets) and query.thing.relation == "none":
        things = _pile(graph, things)
    if allot(query, graph, things, targets):
        _require_alike(graph, query.thing, things)
    return things, targets


def motion(
    query: Query,
    graph: SceneGraph,
    things: np.ndarray,
    targets: np.ndarray,
    tool: Tool | None = None,
    attempt: int = 0,
) -> Action | None:
    """The next motion for chosen objects. Without a `tool`, a suction cup or a spatula is meant."""
    planned = allot(query, graph, things, targets)
    if not planned:
        return None
    index, target = planned[0]
    walled = (
        query.placement in ("in", "on") and target is not None and graph.sizes[target, 2] > 2 * FLAT
    )
    pushing = query.intent == "push" and target is not None and not walled
    if isinstance(tool, Spatula) and not pushing:
        raise grips.NoGrip("A spatula can only push things along the table.")
    if pushing:
        index, target = max(planned, key=lambda move: graph.distances[move])
    destination = None if target is None else graph.objects[target].id
    if target is not None and _sweeping(query, graph, things, targets):
        width = (tool if isinstance(tool, Spatula) else Spatula()).width
        index, start, end = pushes.sweep(graph, [i for i, _ in planned], target, width)
        return push(graph, index, destination, start, end, SWEEP_GAP)
    around = (
        targets.tolist() if query.placement == "between" else [] if target is None else [target]
    )
    centre, own = graph.centers[index], graph.objects[index].id
    if pushing:
        end = poses.resting_place(graph, index, query.placement, around)[0]
        heading = (end - centre)[:2] / max(np.linalg.norm((end - centre)[:2]), 1e-9)
        behind = ((centre - graph.points(index))[:, :2] @ heading).max()
        return push(graph, index, destination, centre, end, float(behind))
    if isinstance(tool, Gripper):
        grip = grips.antipodal(graph, index, tool, attempt)
    else:
        grip = grips.suction(
            graph, index, tool if isinstance(tool, Suction) else Suction(), attempt
        )
    pick = poses.tool_pose(graph, grip.point, grip.yaw, grip.normal)
    if query.intent == "pick":
        return Action("pick", pick, None, own, None, grip.width)
    rest, turn = poses.resting_place(graph, index, query.placement, around)
    hold = grip.point - (*centre[:2], graph.bottoms[index])
    hold[:2] = poses.plane_axes(turn) @ hold[:2]
    place = poses.tool_pose(graph, rest + hold, grip.yaw, grip.normal, turn)
    return Action("pick_place", pick, place, own, destination, grip.width)


def push(
    graph: SceneGraph,
    index: int,
    destination: int | None,
    start: np.ndarray,
    end: np.ndarray,
    behind: float,
) -> Action:
    height = graph.bottoms[index] + _SKIM
    yaw = float(np.arctan2(end[1] - start[1], end[0] - start[0]))
    pick, place = (poses.tool_pose(graph, np.array([*at[:2], height]), yaw) for at in (start, end))
    return Action("push", pick, place, graph.objects[index].id, destination, behind)


def _sweeping(query: Query, graph: SceneGraph, things: np.ndarray, targets: np.ndarray) -> bool:
    """Whether a pile of small things is to be pushed onto one mark."""
    onto_mark = len(targets) == 1 and graph.sizes[targets[0], 2] <= FLAT
    small = (graph.sizes[things, 2] < _CRUMB).all() and query.thing.quantity == "all"
    return bool(query.intent == "push" and query.placement in ("in", "on") and onto_mark and small)


def _require_alike(graph: SceneGraph, phrase: Phrase, found: np.ndarray) -> None:
    """A definite "the bowl" may be either of two green bowls, but not a green one or a red one."""
    items = [graph.objects[index] for index in found]
    labels = {item.label for item in items}
    one_name = any(labels <= vocabulary().names.get(label, {label}) for label in labels)
    if phrase.quantity == "the" and items and not (one_name and len({i.color for i in items}) == 1):
        kinds = sorted({item.title for item in items})
        raise Ambiguous(f"Which do you mean: the {' or the '.join(kinds[:6])}?")


def moves(query: Query, grounder: Grounder) -> list[Move]:
    """What is still to be moved, in order. Raises NotFound if something named is not there."""
    return allot(query, grounder.graph, *parties(query, grounder))


def allot(query: Query, graph: SceneGraph, things: np.ndarray, targets: np.ndarray) -> list[Move]:
    """Those of `things` that are not yet in place, in order, each with one of `targets`."""
    if _sweeping(query, graph, things, targets):
        mark = int(targets[0])
        return [(int(i), mark) for i in things if len(pushes.strays(graph, i, mark))]
    if len(targets):
        done = _in_place(graph, query.placement, targets)
    else:
        done = (query.placement == "table") & (graph.held.sum(axis=1) == 0)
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
    if query.thing.quantity == "all" and len(query.thing.terms) > 1:
        # "The apple and the banana": each must be there.
        for term in query.thing.terms:
            grounder.find(replace(query.thing, terms=(term,), relation="none", anchors=()))
    things = grounder.find(query.thing)
    if query.intent == "pick" or query.placement == "table":
        return things, things[:0]
    if not query.target.terms:
        raise CannotTell("I cannot tell where it should go.")
    targets = _destinations(query, grounder)
    if len(targets) == 1 and targets[0] in things:
        # A box looks like what lies in it, and may have outshone the thing itself.
        with suppress(Absent):
            things = grounder.find(query.thing, without=targets.tolist())
    if len(other_targets := np.setdiff1d(targets, things)):
        return things, other_targets
    if len(other_things := np.setdiff1d(things, targets)):
        return other_things, targets
    if len(targets) < 2:
        raise Absent(f"second {query.target.terms[0]}")
    # "A block on a block": the lowest one stays.
    base = targets[[grounder.graph.bottoms[targets].argmin()]]
    return np.setdiff1d(things, base), base


def _destinations(query: Query, grounder: Grounder) -> np.ndarray:
    """A box to put things in is an open one, and a low one looks just like a tray."""
    phrase, objects = query.target, grounder.graph.objects
    trays = tuple(replace(t, noun="tray") if t.noun == "box" else t for t in phrase.terms)
    options = []
    for terms in (phrase.terms, trays) if query.placement == "in" and trays != phrase.terms else ():
        with suppress(Absent):
            options.append(found := grounder.find(replace(phrase, terms=terms)))
            if len(hollow := found[[is_hollow(objects[i]) for i in found]]):
                return hollow
    return options[0] if options else grounder.find(phrase)  # What it holds may hide its hollow.


def _narrow(phrase: Phrase, found: np.ndarray, grounder: Grounder) -> np.ndarray:
    """Among cans, "the soup can" is the one that looks most like those words."""
    if phrase.quantity != "the" or len(found) < 2:
        return found
    noun, objects = grounder.words(phrase.terms[0])[0], [grounder.graph.objects[i] for i in found]
    listed = vocabulary().names.get(noun, ())
    named = noun and noun not in vocabulary().anything and len(phrase.terms) == 1
    if named and not all(item.label in listed for item in objects):
        margin = grounder.recogniser.match(noun, objects)
        found = found[margin > margin.max() - _CLEAR_LEAD]
    return pieces.without_scraps(grounder.graph, found)


def _pile(graph: SceneGraph, things: np.ndarray) -> np.ndarray:
    """Clumps of a pile look like other things, so what is as low and of its colour belongs too."""
    if len(things) < _PILE:
        return things
    alike = np.isin(
        [item.color for item in graph.objects], [graph.objects[i].color for i in things]
    )
    low = (graph.sizes[:, 2] > FLAT) & (graph.sizes[:, 2] < 1.2 * graph.sizes[things, 2].max())
    close = graph.gaps[:, things].min(axis=1) < 0.03
    return np.union1d(things, np.flatnonzero(alike & low & close))


def _in_place(graph: SceneGraph, placement: str, targets: np.ndarray) -> np.ndarray:
    if placement == "between":
        return graph.between(targets[0], targets[-1])
    if placement in DIRECTIONS:
        aligned = graph.offsets @ DIRECTIONS[placement] > 0.7 * graph.distances
        placed = graph.near & aligned
    else:
        placed = graph.near if placement == "near" else graph.held
    placed = placed[:, targets]
    for index, column in zip(*np.nonzero(placed), strict=True) if placement == "in" else ():
        placed[index, column] = not poses.sticks_out(graph, index, targets[column])
    return placed.any(axis=1)
