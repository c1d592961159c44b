"""Part grounding, from a cloud or a camera frame and a sentence to boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.errors import NotFound
from leo_ros.evaluation import part_sets
from leo_ros.evaluation.gapartnet import HIT, hull_iou
from leo_ros.evaluation.timing import measure, versus
from leo_ros.perception.oriented import iou, rigid, transform
from leo_ros.perception.parts import PANELS, Part
from leo_ros.perception.vocabulary import plural
from leo_ros.profiles import load_profile
from leo_ros.sensors.frame import Frame
from leo_ros.sim import articulated
from leo_ros.sim.articulated import scans
from leo_ros.sim.articulated.model import Articulated
from leo_ros.sim.sensor import TYPICAL, SensorModel

POINTS = 50_000
_SHOWING = 30
"""Pixels of a part from which a view is asked about it."""
_FORMS = ("Where is {}?", "{}", "Please point me to {}.", "I need the 6-DoF box of {}.")
_ENDS = {"top": (0, 0, 1), "bottom": (0, 0, -1), "left": (0, 1, 0), "right": (0, -1, 0)}
Corrupt = Callable[[np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, ...]]
Tally = defaultdict[str, list[float]]


@dataclass(frozen=True, eq=False)
class Case:
    frame: Frame
    parts: Sequence[Part]
    questions: list[tuple[str, list[int]]]
    """A phrase, and the parts that it means."""
    hidden: Sequence[int] = ()
    """Parts that it is neither right nor wrong to give."""


def evaluate(
    episodes: int = 100,
    seed: int = 0,
    profile: str = "nano",
    data: Path | None = None,
    sensor: SensorModel | None = None,
) -> dict[str, float]:
    """Generated objects, whole and in one view; with `data`, its `articulated` models too."""
    agent, seeds = Agent(profile), range(seed, seed + episodes)
    sets: dict[str, Iterator[Case]] = {
        "": (generated(number) for number in seeds),
        "_single_view": (
            generated(number, sensor or TYPICAL, single_view=True) for number in seeds
        ),
    }
    if data is not None:
        sets["_articulated"] = _given(part_sets.modelled(data / "articulated"), seed)
    return {
        f"{name}{suffix}": value
        for suffix, cases in sets.items()
        for name, value in examine(agent, tqdm(cases, f"objects{suffix}", disable=None)).items()
    }


def on_gapartnet(data: Path, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    return examine(Agent(profile), _given(part_sets.gapartnet(data), seed, turned=False))


def score(
    agent: Agent,
    seeds: Iterable[int],
    sensor: SensorModel | None = None,
    corrupt: Corrupt | None = None,
    single_view: bool = False,
) -> float:
    """The accuracy alone. Under a sensor there is one view; `corrupt` alters whole clouds."""
    single_view = single_view or sensor is not None
    return examine(agent, (generated(x, sensor, corrupt, single_view) for x in seeds))["accuracy"]


def generated(
    seed: int,
    sensor: SensorModel | None = None,
    corrupt: Corrupt | None = None,
    single_view: bool = False,
) -> Case:
    """Training draws its objects from another stream than any seed's."""
    rng = np.random.default_rng(seed)
    shut = articulated.make(rng)
    thing, yaw = articulated.ajar(shut, rng), rng.uniform(0, 2 * np.pi)
    thing = thing.moved(rigid(Rotation.from_euler("z", yaw).as_matrix()))
    if single_view:
        camera = scans.facing(thing, rng, yaw)
        frame, index = scans.photograph(thing, camera, rng, sensor and sensor.other(seed))
        owners = np.array([*(solid.part for solid in thing.solids), -1])[index]
        hidden = np.flatnonzero(np.bincount(owners[owners >= 0], None, len(thing.parts)) < _SHOWING)
        return Case(frame, thing.parts, _questions(shut, rng, hidden.tolist()), hidden.tolist())
    points, colors, _ = scans.surface(thing, rng, POINTS)
    points, colors, motion = (
        corrupt(points, colors, rng) if corrupt else (points, colors, np.eye(4))
    )
    return Case(Frame.from_cloud(points, colors), thing.moved(motion).parts, _questions(shut, rng))


def _given(things: Iterable[Articulated], seed: int, turned: bool = True) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    for thing in things:
        turn = rigid(Rotation.from_euler("z", turned * rng.uniform(0, 2 * np.pi)).as_matrix())
        points, colors, _ = scans.surface(thing, rng, POINTS)
        frame = Frame.from_cloud(transform(turn, points), colors)
        yield Case(frame, [part.moved(turn) for part in thing.parts], _classes(thing.parts))


def _classes(parts: Sequence[Part]) -> list[tuple[str, list[int]]]:
    members: dict[str, list[int]] = {}
    for index, part in enumerate(parts):
        members.setdefault(part.label, []).append(index)
    return [(f"the {plural(x) if len(own) > 1 else x}", own) for x, own in members.items()]


def _questions(
    shut: Articulated, rng: np.random.Generator, hidden: Sequence[int] = ()
) -> list[tuple[str, list[int]]]:
    """Each class that shows, and up to two doors or drawers, or handles of them, by their place."""
    asked, placed = [], []
    for phrase, own in _classes(shut.parts):
        shown, label = [index for index in own if index not in hidden], shut.parts[own[0]].label
        asked += [(phrase, shown)] * bool(shown)
        for end, way in _ENDS.items() if label in PANELS[:2] and shown == own and own[1:] else ():
            reach = np.array([shut.parts[index].box.center @ way for index in own])
            first, second = np.argsort(-reach)[:2]
            span = np.abs(way @ shut.parts[own[first]].box.axes) @ shut.parts[own[first]].size
            if reach[first] - reach[second] > 0.5 * span:
                placed.append((f"the {end} {label}", [own[first]]))
                held = [
                    index
                    for index, parent in enumerate(shut.parents)
                    if parent == own[first] and shut.parts[index].label == "handle"
                ]
                if held and not set(held) & set(hidden):
                    placed.append((f"the handle of the {end} {label}", held))
    return asked + [placed[index] for index in rng.permutation(len(placed))[:2]]


def examine(agent: Agent, cases: Iterable[Case]) -> dict[str, float]:
    """A question scores its hits over the count of true or of given boxes, whichever is more."""
    tally: Tally = defaultdict(list)
    for number, case in enumerate(cases):
        agent.reset()
        agent.observe(case.frame)
        for count, (phrase, meant) in enumerate(case.questions):
            found = _ground(agent, _FORMS[(number + count) % len(_FORMS)].format(phrase))
            _mark(
                tally, found, [case.parts[i] for i in meant], [case.parts[i] for i in case.hidden]
            )
        present = {part.label for part in case.parts}
        for label in sorted({*PANELS, "handle", "button"} - present):
            tally["not_found"].append(not _ground(agent, f"Where is the {label}?"))
    figures = {name: float(np.mean(values)) for name, values in sorted(tally.items())}
    return figures | {"questions": len(tally["accuracy"])}


def _ground(agent: Agent, text: str) -> list[Part]:
    try:
        return agent.ground(text)
    except NotFound:
        return []


def _mark(tally: Tally, found: list[Part], truth: list[Part], hidden: list[Part]) -> None:
    for name, overlap_of in (("accuracy_aligned", hull_iou), ("accuracy", iou)):
        overlap = np.reshape(
            [overlap_of(a.corners, b.corners) for a in found for b in truth + hidden],
            (len(found), len(truth + hidden)),
        )
        hit = overlap > HIT
        pairs = [
            (i, j)
            for i, j in np.transpose(linear_sum_assignment(hit[:, : len(truth)], True))
            if hit[i, j]
        ]
        excused = int((hit[:, len(truth) :].any(1) & ~hit[:, : len(truth)].any(1)).sum())
        tally[name].append(len(pairs) / max(len(truth), len(found) - excused))
    tally[f"{truth[0].label}_accuracy"].append(tally["accuracy"][-1])
    for i, j in pairs:
        if truth[j].motion != "fixed":
            tally["axis_within_10"].append(
                abs(found[i].axis @ truth[j].axis) > np.cos(np.radians(10))
            )


def benchmark(episodes: int = 3, seed: int = 0, profile: str = "nano") -> dict[str, float]:
    """From an observed frame to the boxes, by either head; `again` is a second question."""
    fitted, written = (Agent(replace(load_profile(profile), head=x)) for x in ("pointer", "tokens"))
    rng = np.random.default_rng(seed)
    thing, text = articulated.make(rng, "microwave"), "Where is the door?"
    frames = {
        "": Frame.from_cloud(*scans.surface(thing, rng, 10_000)[:2]),
        "_view": scans.photograph(thing, scans.facing(thing, rng), rng, TYPICAL)[0],
        "_large": Frame.from_cloud(*scans.surface(thing, rng, 1_000_000)[:2]),
    }

    def afresh() -> None:
        fitted.inspector.forget()
        unread()

    def unread() -> None:
        for agent in (fitted, written):
            agent.inspector.runner.model.engine.forget()

    rivals = {"fitted": partial(_ground, fitted, text), "written": partial(_ground, written, text)}
    figures: dict[str, float] = {}
    for suffix, frame in frames.items():
        for agent in (fitted, written):
            agent.reset()
            agent.observe(frame)
        first, peer = measure(rivals, episodes, afresh).values()
        (again,) = measure({"again": rivals["fitted"]}, episodes, unread).values()
        figures |= versus(f"ground{suffix}", first, peer) | again.figures(f"ground{suffix}_again")
    return figures
