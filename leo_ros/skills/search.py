"""Finds a named thing: drives to it if it is mapped, else explores. See docs/navigation.md."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np

from leo_ros.errors import NotFound
from leo_ros.models.leo.query import Phrase
from leo_ros.models.recognition import Recogniser
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.occupancy import BLOCKED, CELL, FREE, Floor
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills import driving, frontiers
from leo_ros.skills.grounding import Absent, Grounder
from leo_ros.skills.rooms import belonging
from leo_ros.skills.routes import Route, Routes, distances

STANDOFF = 0.82
"""From the robot's middle to the target's edge."""
_FARTHEST = 1.5
"""The same, where the robot cannot come nearer."""
_OPAQUE = 5.0
"""How much further it counts to look through a cell that is not free."""
_WALL = 1.25
"""What is this high cannot be looked over."""
_LOOK_ROUND = 2.5
"""Metres between places at which an exploring robot turns to see all round."""


class Unreachable(NotFound):
    """The thing is in the map, and no way leads to it."""


@dataclass(frozen=True, eq=False)
class Decision:
    stage: str
    """One of "look", "explore", "survey", "approach" and "arrived"."""
    route: Route
    target: SceneObject | None = None


class Search:
    """Give `decide` each new map. Unless `guided`, it explores the nearest frontier first."""

    def __init__(
        self,
        phrase: Phrase,
        recogniser: Recogniser,
        radius: float,
        previous: Collection[int] = (),
        guided: bool = True,
    ) -> None:
        self.phrase, self.radius, self.guided = phrase, radius, guided
        self._recogniser, self._previous = recogniser, previous
        self._last: Decision | None = None
        self._spent: list[np.ndarray] = []
        self._stations: list[np.ndarray] = []
        self._surveyed: list[np.ndarray] = []
        self._glances: list[np.ndarray] = []
        self._whole_turn = False

    def decide(self, scene: Scene, floor: Floor, pose: np.ndarray) -> Decision:
        """Raises NotFound once all is explored, or Unreachable."""
        last = self._last
        if last and last.target and driving.at_end(pose, last.route):
            # Close up, a thing may no longer look like itself.
            stage = "arrived" if driving.arrived(pose, last.route) else "approach"
            return Decision(stage, last.route, last.target)
        routes = Routes(floor, pose[:2], self.radius)
        targets = [scene.objects[index] for index in self.targets(SceneGraph(scene))]
        self._last = (
            self._approach(targets, scene, routes)
            or self._look_round(routes, pose)
            or self._explore(scene, routes, pose)
            or self._survey(routes, pose)
        )
        if self._last is None and targets:
            raise Unreachable(f"I find no way to the {targets[0].label}.")
        if self._last is None:
            name = " or ".join(map(str, self.phrase.terms))
            such = "such " * (self.phrase.relation != "none")
            raise NotFound(f"I have looked everywhere I can reach, and found no {such}{name}.")
        return self._last

    def targets(self, graph: SceneGraph) -> list[int]:
        """Indices of the mapped objects that fit the goal."""
        if all(item.embedding is None and item.colors is not None for item in graph.objects):
            return []  # Nothing has been seen well enough yet.
        try:
            return list(Grounder(graph, self._recogniser, self._previous).every(self.phrase))
        except Absent:  # Its landmark is not mapped yet.
            return []

    def _approach(
        self, targets: list[SceneObject], scene: Scene, routes: Routes
    ) -> Decision | None:
        options = []
        for target in targets:
            sight = np.where(routes.roomy, _sight(target, scene, routes.floor), np.inf)
            if np.isfinite(nearest := sight.min()):
                lengths = np.where(sight <= max(STANDOFF, nearest + CELL), routes.length, np.inf)
                cell = np.array(np.unravel_index(lengths.argmin(), lengths.shape))
                kept = self._last and self._last.target and self._last.target.id == target.id
                options.append(
                    (lengths.min() + 10 * (nearest > STANDOFF) - bool(kept), cell, target)
                )
        if not options:
            return None
        _, cell, target = min(options, key=lambda option: option[0])
        return Decision("approach", routes.to(cell, target.center[:2]), target)

    def _look_round(self, routes: Routes, pose: np.ndarray) -> Decision | None:
        """Turning costs no way. It is done wherever an edge of the map is near."""
        spot, floor = pose[:2], routes.floor
        if all(np.linalg.norm(spot - station) > _LOOK_ROUND for station in self._stations):
            self._start_turn(pose, whole=False)
        near = floor.spots(np.argwhere(frontiers.edges(floor) & (routes.length < 3))) - spot
        near /= np.linalg.norm(near, axis=1, keepdims=True) + 1e-9
        while self._glances:
            route = Route(spot[None], self._glances[0])
            wanted = self._whole_turn or (near @ (route.facing - spot) > 8).any()
            if wanted and not driving.arrived(pose, route):
                return Decision("look", route)
            del self._glances[0]
        return None

    def _start_turn(self, pose: np.ndarray, whole: bool) -> None:
        headings = pose[2] + np.radians([80, 160, 240, 310])
        self._glances = list(pose[:2] + 10 * np.column_stack([np.cos(headings), np.sin(headings)]))
        self._whole_turn = whole
        self._stations.append(pose[:2])

    def _survey(self, routes: Routes, pose: np.ndarray) -> Decision | None:
        """A floor may be known before its furniture is, so each room is seen from its middle."""
        floor, last = routes.floor, self._last
        if last and last.stage == "survey":
            if driving.at_end(pose, last.route):
                self._surveyed.append(pose[:2])
                self._start_turn(pose, whole=True)
                return self._look_round(routes, pose)
            if routes.roomy[tuple(cell := floor.index(last.route.points[-1]))]:
                return Decision("survey", routes.to(cell, last.route.facing))
        open_ = routes.roomy & (floor.cells == FREE) & (routes.clearance > 2 * self.radius + 0.1)
        if self._surveyed:
            ways = np.where(floor.cells == FREE, 1.0, np.inf)
            open_ &= np.isinf(distances(ways, floor.index(np.array(self._surveyed)), _LOOK_ROUND))
        if not open_.any():
            return None
        worth = np.where(open_, routes.clearance - 0.1 * routes.length, -np.inf)
        cell = np.array(np.unravel_index(worth.argmax(), worth.shape))
        return Decision("survey", routes.to(cell, floor.spots(cell)))

    def _explore(self, scene: Scene, routes: Routes, pose: np.ndarray) -> Decision | None:
        floor = routes.floor
        if (last := self._last) and last.stage == "explore" and driving.at_end(pose, last.route):
            if not driving.arrived(pose, last.route):
                return last
            self._spent.append(pose[:2])
        if not (found := frontiers.find(routes, self._spent)):
            return None
        worth = np.array([1 / (frontier.length + 1.5) for frontier in found])
        if self.guided:
            spots = np.array([frontier.beyond for frontier in found])
            name = " or ".join(map(str, self.phrase.anchors or self.phrase.terms))
            worth *= [frontier.area**0.5 for frontier in found]
            worth *= belonging(name, spots, scene.objects, self._recogniser)
        if last and last.stage == "explore":  # Or it would dither between two.
            moved = [np.linalg.norm(floor.spots(x.cell) - last.route.points[-1]) for x in found]
            worth *= 1 + 0.6 * np.exp(-np.array(moved))
        best = found[worth.argmax()]
        return Decision("explore", routes.to(best.cell, best.beyond))


def _sight(target: SceneObject, scene: Scene, floor: Floor) -> np.ndarray:
    """How far each cell is from the target, where a wall between them makes it too far."""

    def footprint(item: SceneObject) -> np.ndarray:
        hull = cv2.convexHull(floor.index(item.points[:, :2])[:, ::-1].astype(np.int32))
        return cv2.fillConvexPoly(np.zeros_like(floor.cells), hull, 1) > 0

    clear, middle = floor.cells == FREE, tuple(floor.index(target.center[:2]))
    for item in scene.objects:  # One looks over the table that it stands on.
        under = np.linalg.norm((item.center - target.center)[:2]) < item.size[0]
        if under and item.center[2] < target.center[2] and (own := footprint(item))[middle]:
            clear |= own
    own, top = footprint(target), target.center[2] + target.size[2] / 2
    walls = floor.cells >= BLOCKED + _WALL / CELL
    if top > _WALL - 0.15:
        walls &= ~_widened(own)
    walls = _widened(walls)
    # Drift can smear an object through the wall behind it.
    count, parts = cv2.connectedComponents((own & ~walls).astype(np.uint8), connectivity=4)
    if count > 1:
        own = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
        return distances(
            np.select([walls, clear], [np.inf, 1], _OPAQUE), np.argwhere(own), _FARTHEST
        )
    return distances(np.where(clear, 1.0, _OPAQUE), np.argwhere(own), _FARTHEST)  # It hangs on one.


def _widened(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
