"""Finding furniture by name in simulated houses. Truth sets the goals and scores them."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.errors import LeoError, NotFound
from leo_ros.models.leo.query import Phrase, Term
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim import furniture
from leo_ros.sim.house import House, make_house
from leo_ros.sim.outing import drive
from leo_ros.sim.rover import RADIUS, Rover
from leo_ros.sim.sensor import SensorModel
from leo_ros.skills.search import Search

log = logging.getLogger(__name__)
MODES = ("mapped", "unmapped", "frontier", "tokens")
MAX_STEPS = 500
_NEAR, _PIXELS, _PER_HOUSE = 1.0, 100, 5
_GOALS = ("find a {}", "go to the {}", "take me to a {}", "drive to the {}")


def evaluate(
    episodes: int = 100,
    seed: int = 0,
    profile: str = "nano",
    modes: Sequence[str] = MODES,
    sensor: SensorModel | None = None,
) -> dict[str, float]:
    """Every mode gets the same goals.

    `frontier` is `unmapped` with plain nearest-frontier search; `tokens` is `mapped` with the
    paper's policy.
    """
    agent = Agent(profile)
    rows: dict[str, list[float]] = defaultdict(list)
    default, on_map = agent.profile, {"mapped", "tokens"}
    collisions = {"collisions": 0} | ({"tokens_collisions": 0} if "tokens" in modes else {})
    with TemporaryDirectory() as folder:
        toured = Path(folder) / "house.map"
        for number in tqdm(range(episodes), "episodes", disable=None):
            if number % _PER_HOUSE == 0:
                home = make_house(unit := seed + number // _PER_HOUSE)
                camera = sensor and sensor.other(unit)
                if on_map & {*modes}:
                    collisions["collisions"] += tour(agent, home, camera).collisions
                    agent.save(toured)
            name, text, start, shortest = set_goal(home, np.random.default_rng([seed, number]))
            for mode in modes:
                agent.load(toured) if mode in on_map else agent.reset()
                agent.profile = replace(default, head="tokens") if mode == "tokens" else default
                rover = Rover(home, start, number, camera)
                success = _attempt(agent, rover, text, mode != "frontier") and reached(rover, name)
                rows[f"{mode}_success"].append(success)
                rows[f"{mode}_spl"].append(success * shortest / max(rover.travelled, shortest))
                counted = "tokens_collisions" if mode == "tokens" else "collisions"
                collisions[counted] += rover.collisions
                way = f"{rover.travelled:.1f} m of {shortest:.1f}, {rover.collisions} collisions"
                log.debug("%s %d %s: %s, %s", mode, number, text, success, way)
    figures = {name: float(np.mean(values)) for name, values in rows.items()}
    return figures | collisions | {"episodes": episodes}


def tour(agent: Agent, home: House, sensor: SensorModel | None = None) -> Rover:
    """The agent maps a house by itself, searching for what no house has."""
    agent.reset()
    start = np.array([*home.spots.reshape(-1, 2)[home.clearance.argmax()], 0])
    rover = Rover(home, start, sensor=sensor)
    search = Search(Phrase((Term("giraffe"),)), agent.recogniser, RADIUS)
    with suppress(NotFound):
        for _ in islice(drive(agent, rover, search), MAX_STEPS):
            pass
    return rover


def set_goal(home: House, rng: np.random.Generator) -> tuple[str, str, np.ndarray, float]:
    """A category, the words, a start at least 1 m from success, and the shortest way from it."""
    names = sorted({body.category for body in home.bodies} & {*furniture.CATEGORIES})
    while True:
        name = str(rng.choice(names))
        length = home.ways([home.bodies[id - 1] for id in _ids(home, name)], _NEAR, RADIUS)
        starts = np.argwhere(np.isfinite(length) & (length > 1) & (home.clearance > 0.4))
        if len(starts):
            cell = tuple(starts[rng.choice(len(starts))])
            pose = np.array([*home.spots[cell], rng.uniform(-np.pi, np.pi)])
            return name, rng.choice(_GOALS).format(name), pose, float(length[cell])


def reached(rover: Rover, name: str) -> bool:
    """Whether a thing of that name is within 1 m, and in view of a faultless camera."""
    pixels, bodies = Rover(rover.house, rover.pose).render()[1], rover.house.bodies
    near = (id for id in _ids(rover.house, name) if bodies[id - 1].distance(rover.pose[:2]) < _NEAR)
    return any((pixels == id).sum() >= _PIXELS for id in near)


def _attempt(agent: Agent, rover: Rover, text: str, guided: bool) -> bool:
    """Whether the agent says that it has arrived."""
    try:
        search = agent.search(text, RADIUS, conversation=None)
        if isinstance(search, Search):
            search.guided = guided
        return any(x.stage == "arrived" for x in islice(drive(agent, rover, search), MAX_STEPS))
    except LeoError as error:
        log.debug("%s", error)
        return False


def _ids(home: House, name: str) -> list[int]:
    """An armchair is a chair too."""
    meant = vocabulary().names[name]
    return [id for id, body in enumerate(home.bodies, 1) if body.category in meant]
