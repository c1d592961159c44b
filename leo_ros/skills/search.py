"""Finds a named thing: drives to it if it is mapped, else explores. See docs/navigation.md."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leo_ros.errors import NotFound
from leo_ros.models.leo.query import Phrase, Term
from leo_ros.models.recognition import Recogniser, is_listed
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.occupancy import CELL, FREE, Floor
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.skills import driving, frontiers, sight
from leo_ros.skills.grounding import Absent, Grounder
from leo_ros.skills.leads import SURE, Lead, Leads
from leo_ros.skills.rooms import belonging
from leo_ros.skills.routes import Route, Routes, distances

STANDOFF = 0.82
"""From the robot's middle to the target's edge."""
_LIKELY = 0.45
"""The chance from which a thing is taken for the goal, once it has had its looks."""
_LONGEST = 2.6
"""A longer box may be round several things, and the floor between them."""
_ROOM = 1.5
"""Square metres of open, unknown floor that are more than a nook."""
_DETOUR = 0.5
"""A lead needs about this chance to come before a frontier that is as far."""
_LOOK_ROUND = 2.5
"""Metres between places at which an exploring robot turns to see all round."""


class Unreachable(NotFound):
    """The thing is in the map, and no way leads to it."""


@dataclass(frozen=True, eq=False)
class Decision:
    stage: str
    """One of "look", "inspect", "explore", "survey", "approach" and "arrived"."""
    route: Route
    target: SceneObject | None = None
    """What fits the goal. It is still in doubt while it is being inspected."""


class Search:
    """Give `decide` each new map.

    Unless `guided`, it follows no leads: it explores the nearest frontier, and trusts any label.
    """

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
        self._frontier = np.zeros(2)
        self._stations: list[np.ndarray] = []
        self._surveyed: list[np.ndarray] = []
        self._glances: list[np.ndarray] = []
        self._whole_turn = False
        self._leads = Leads(recogniser)

    def decide(self, scene: Scene, floor: Floor, pose: np.ndarray) -> Decision:
        """Raises NotFound once all is explored, or Unreachable."""
        last = self._last
        if last and last.stage == "approach" and driving.at_end(pose, last.route):
            # Close up, a thing may no longer look like itself.
            return replace(last, stage="arrived") if driving.arrived(pose, last.route) else last
        if last and last.stage == "inspect" and driving.at_end(pose, last.route):
            if not driving.arrived(pose, last.route):
                return last
            self._leads.taken.append(last.route)
            self._last = None
        routes = Routes(floor, pose[:2], self.radius, _furniture(scene, floor))
        grounder = Grounder(SceneGraph(scene), self._recogniser, self._previous)
        targets = [scene.objects[index] for index in self.targets(grounder.graph)]
        # A thing loses its pictures if it proves larger than they show.
        targets += [x for x in scene.objects if self._is_kept(x) and x.embedding is None]
        names, anchors = (
            self._names(grounder, x) for x in (self.phrase.terms, self.phrase.anchors)
        )
        leads = self._leads.find(names + anchors, scene.objects, floor)
        self._last = (
            self._approach(self._over(SURE, names, targets), scene, routes)
            or self._inspect([x for x in leads if x.chance >= _LIKELY], targets, routes)
            or self._approach(self._over(_LIKELY, names, targets), scene, routes)
            or self._look_round(routes, pose)
            or self._go_on(leads, targets, scene, routes, pose)
            or self._approach(targets, scene, routes)
            # A box may be wrong. It is cut across only for the goal, or for a whole room.
            or self._approach(targets, scene, bare := Routes(floor, pose[:2], self.radius))
            or self._explore(scene, bare, pose, _ROOM)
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
        try:
            return list(Grounder(graph, self._recogniser, self._previous).every(self.phrase))
        except Absent:  # Its landmark is not mapped yet.
            return []

    def _names(self, grounder: Grounder, terms: Sequence[Term]) -> list[str]:
        """Their names, if it is guided and knows the chances of them all."""
        names = [grounder.words(term)[0] for term in terms]
        return names if self.guided and all(map(is_listed, names)) else []

    def _over(self, bar: float, names: list[str], targets: list[SceneObject]) -> list[SceneObject]:
        """Those with at least that chance of being one of `names`, and the one it is driving to."""
        if not names:
            return targets
        chances = np.max([self._recogniser.chances(name, targets) for name in names], axis=0)
        return [x for x, p in zip(targets, chances, strict=True) if p >= bar or self._is_kept(x)]

    def _is_kept(self, item: SceneObject) -> bool:
        target = self._last.target if self._last and self._last.stage == "approach" else None
        return target is not None and target.id == item.id

    def _go_on(
        self,
        leads: list[Lead],
        targets: list[SceneObject],
        scene: Scene,
        routes: Routes,
        pose: np.ndarray,
    ) -> Decision | None:
        """To a lead or to a frontier. A look is a detour, so it must promise more."""
        onward = self._explore(scene, routes, pose)
        bar = _DETOUR / (driving.remaining(pose, onward.route) + 1.5) if onward else 0
        return self._inspect(leads, targets, routes, bar) or onward

    def _inspect(
        self, leads: list[Lead], targets: list[SceneObject], routes: Routes, bar: float = 0
    ) -> Decision | None:
        begun = self._last.route if self._last and self._last.stage == "inspect" else None
        if not (chosen := self._leads.choose(leads, routes, begun, bar)):
            return None
        lead, route = chosen
        return Decision("inspect", route, lead.item if lead.item in targets else None)

    def _approach(
        self, targets: list[SceneObject], scene: Scene, routes: Routes
    ) -> Decision | None:
        options = []
        for target in targets:
            away = np.where(routes.roomy, sight.reach(target, scene, routes.floor), np.inf)
            if np.isfinite(nearest := away.min()):
                lengths = np.where(away <= max(STANDOFF, nearest + CELL), routes.length, np.inf)
                cell = np.array(np.unravel_index(lengths.argmin(), lengths.shape))
                cost = lengths.min() + 10 * (nearest > STANDOFF) - self._is_kept(target)
                options.append((cost, cell, target))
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

    def _explore(
        self, scene: Scene, routes: Routes, pose: np.ndarray, least: float = 0
    ) -> Decision | None:
        floor = routes.floor
        if (last := self._last) and last.stage == "explore" and driving.at_end(pose, last.route):
            if not driving.arrived(pose, last.route):
                return last
            self._spent.append(self._frontier)
        if not (found := [x for x in frontiers.find(routes, self._spent) if x.area >= least]):
            return None
        worth = np.array([1 / (frontier.length + 1.5) for frontier in found])
        if self.guided:
            spots = np.array([frontier.beyond for frontier in found])
            name = " or ".join(map(str, self.phrase.anchors or self.phrase.terms))
            worth *= [(frontier.area + 0.2) ** 0.7 for frontier in found]
            # The wrong room may still lead to the right one.
            worth *= 0.4 + belonging(name, spots, scene.objects, floor, self._recogniser)
        if last and last.stage == "explore":  # Or it would dither between two.
            moved = [np.linalg.norm(floor.spots(x.cell) - self._frontier) for x in found]
            worth *= 1 + 0.6 * np.exp(-np.array(moved))
        best = found[worth.argmax()]
        self._frontier = floor.spots(best.cell)
        return Decision("explore", routes.to(best.stand, best.beyond))


def _furniture(scene: Scene, floor: Floor) -> np.ndarray:
    """The cells under its boxes, which also cover the feet and corners that depth has missed."""
    standing = (x for x in scene.objects if x.size[2] > max(x.center[2], 0.2))
    return sight.boxes((x for x in standing if x.size[0] < _LONGEST), floor)
