"""Finding furniture by name in simulated houses. Truth sets the goals and scores them."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from leo_ros.agent import Agent
from leo_ros.errors import LeoError, NotFound
from leo_ros.models.leo.query import Phrase, Term
from leo_ros.perception import occupancy
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim import furniture, house
from leo_ros.sim.house import House, make_house
from leo_ros.sim.outing import drive
from leo_ros.sim.rover import RADIUS, Rover
from leo_ros.skills.routes import distances
from leo_ros.skills.search import Search

log = logging.getLogger(__name__)
MODES = ("mapped", "unmapped", "frontier")
MAX_STEPS = 500
_NEAR, _PIXELS, _PER_HOUSE = 1.0, 100, 5
_GOALS = ("find a {}", "go to the {}", "take me to a {}", "drive to the {}")


def evaluate(
    episodes: int = 100, seed: int = 0, profile: str = "nano", modes: Sequence[str] = MODES
) -> dict[str, float]:
    """Every mode gets the same goals. `frontier` is `unmapped` with nearest-frontier search."""
    agent, rows = Agent(profile), defaultdict(list)
    collisions = 0
    with TemporaryDirectory() as folder:
        toured = Path(folder) / "house.map"
        for number in tqdm(range(episodes), "episodes", disable=None):
            if number % _PER_HOUSE == 0:
                home = make_house(seed + number // _PER_HOUSE)
                if "mapped" in modes:
                    collisions += tour(agent, home).collisions
                    agent.save(toured)
            name, text, start, shortest = set_goal(home, np.random.default_rng([seed, number]))
            for mode in modes:
                agent.load(toured) if mode == "mapped" else agent.reset()
                rover = Rover(home, start, number)
                success = _attempt(agent, rover, text, mode != "frontier") and reached(rover, name)
                rows[f"{mode}_success"].append(success)
                rows[f"{mode}_spl"].append(success * shortest / max(rover.travelled, shortest))
                collisions += rover.collisions
                log.debug(
                    "%s %d %s: %s %.1f m of %.1f",
                    mode,
                    number,
                    text,
                    success,
                    rover.travelled,
                    shortest,
                )
    figures = {name: float(np.mean(values)) for name, values in rows.items()}
    return figures | {"collisions": collisions, "episodes": episodes}


def tour(agent: Agent, home: House) -> Rover:
    """The agent maps a house by itself, searching for what no house has."""
    agent.reset()
    rover = Rover(
        home,
        np.array(
            [*_spots(home)[np.unravel_index(home.clearance.argmax(), home.clearance.shape)], 0]
        ),
    )
    search = Search(Phrase((Term("giraffe"),)), agent.recogniser, RADIUS)
    with suppress(NotFound):
        for _ in islice(drive(agent, rover, search), MAX_STEPS):
            pass
    return rover


def set_goal(home: House, rng: np.random.Generator) -> tuple[str, str, np.ndarray, float]:
    """A category, the words, a start at least 1 m from success, and the shortest way from it."""
    spots, names = _spots(home), sorted({x.category for x in home.bodies} & {*furniture.CATEGORIES})
    cost = np.where(home.clearance > RADIUS, house.CELL / occupancy.CELL, np.inf)
    while True:
        name, done = str(rng.choice(names)), np.zeros(cost.shape, bool)
        for body in (home.bodies[id - 1] for id in _ids(home, name)):
            middle = body.bounds[:, :2].mean(axis=0)
            low, high = next(x for x in home.rooms if ((x[0] < middle) & (middle < x[1])).all())
            done |= (body.distance(spots) < _NEAR) & ((low < spots) & (spots < high)).all(axis=2)
        length = distances(cost, np.argwhere(done & np.isfinite(cost)), np.inf)
        starts = np.argwhere(np.isfinite(length) & (length > 1) & (home.clearance > 0.4))
        if len(starts):
            cell = tuple(rng.choice(starts))
            pose = np.array([*spots[cell], rng.uniform(-np.pi, np.pi)])
            return name, rng.choice(_GOALS).format(name), pose, float(length[cell])


def reached(rover: Rover, name: str) -> bool:
    """Whether a thing of that name is within 1 m, and in view."""
    pixels, bodies = rover.render()[1], rover.house.bodies
    near = (id for id in _ids(rover.house, name) if bodies[id - 1].distance(rover.pose[:2]) < _NEAR)
    return any((pixels == id).sum() >= _PIXELS for id in near)


def _attempt(agent: Agent, rover: Rover, text: str, guided: bool) -> bool:
    """Whether the agent says that it has arrived."""
    try:
        search = agent.search(text, RADIUS, conversation=None)
        search.guided = guided
        return any(x.stage == "arrived" for x in islice(drive(agent, rover, search), MAX_STEPS))
    except LeoError as error:
        log.debug("%s", error)
        return False


def _ids(home: House, name: str) -> list[int]:
    """An armchair is a chair too."""
    meant = vocabulary().names[name]
    return [id for id, body in enumerate(home.bodies, 1) if body.category in meant]


def _spots(home: House) -> np.ndarray:
    return (np.moveaxis(np.indices(home.clearance.shape), 0, -1) + 0.5) * house.CELL
