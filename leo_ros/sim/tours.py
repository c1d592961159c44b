"""A drive through every room of a house, by its true floor plan, for scoring perception."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from leo_ros.sim.house import CELL, House
from leo_ros.sim.rover import Rover
from leo_ros.skills.driving import bearing

_STEP, _TURN, _SECONDS = 0.25, np.radians(25), 0.5


def tour(house: House, seed: int = 0) -> Iterator[Rover]:
    """The rover at each step to two spots in each room, with a full turn at the first."""
    rng = np.random.default_rng(seed)
    cells = 4 * np.argwhere(house.clearance[::4, ::4] > 0.3)
    spots, room = cells * CELL, house.clearance[tuple(cells.T)]
    tree = cKDTree(spots)
    graph = tree.sparse_distance_matrix(tree, 0.15).tocsr().multiply(1 + 0.3 / room**2).tocsr()
    here = int(room.argmax())
    rover = Rover(house, np.append(spots[here], 0.0), seed)
    reachable = np.isfinite(dijkstra(graph, indices=here))
    for low, high in house.rooms:
        inside = np.flatnonzero(reachable & ((low < spots) & (spots < high)).all(axis=1))
        if not len(inside):
            continue
        for goal, turns in ((inside[room[inside].argmax()], 14), (rng.choice(inside), 0)):
            before, path = dijkstra(graph, indices=here, return_predecessors=True)[1], [goal]
            while path[-1] != here:
                path.append(before[path[-1]])
            for spot in spots[path[::-1]]:
                yield from _approach(rover, spot)
            for _ in range(turns):
                rover.drive(0, _TURN / _SECONDS, _SECONDS)
                yield rover
            here = int(goal)


def _approach(rover: Rover, spot: np.ndarray) -> Iterator[Rover]:
    if np.linalg.norm(spot - rover.pose[:2]) < _STEP:
        return
    angle = bearing(rover.pose, spot)
    turns = int(abs(angle) / _TURN) + 1
    for left in reversed(range(turns)):
        rover.drive(0, angle / turns / _SECONDS, _SECONDS)
        if left:
            yield rover
    rover.drive(_STEP / _SECONDS, 0, _SECONDS)
    yield rover
