"""What may prove to be the goal at a better look: doubtful objects, and obstacles with no name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from leo_ros.models.recognition import Recogniser
from leo_ros.perception.occupancy import BLOCKED, CELL, Floor
from leo_ros.perception.scene import SceneObject
from leo_ros.skills import sight
from leo_ros.skills.rooms import belonging
from leo_ros.skills.routes import Route, Routes

SURE = 0.75
"""The chance from which a thing needs no better look."""
_LEAST = 0.04
"""The chance under which a thing is not worth a look."""
_UNSEEN = 0.12
"""The chance of a thing that has no picture, and is of a fitting size."""
_PART = 0.8
"""What shows as an obstacle may be part of something this large."""
_SCRAP = 12
"""Fewer blocked cells may be noise, or drift."""
_SAME = 0.5
"""Metres within which two leads are one."""


@dataclass(frozen=True, eq=False)
class Lead:
    spot: np.ndarray
    cells: np.ndarray
    """A mask over the floor."""
    size: float
    chance: float
    item: SceneObject | None = None

    @property
    def looks(self) -> int:
        """One, and a second if that leaves much doubt."""
        return 2 if self.chance > 0.1 else 1

    def is_at(self, spot: np.ndarray) -> bool:
        return bool(np.linalg.norm(self.spot - spot) < _SAME)


class Leads:
    """Remembers the looks that were taken. A look is a route that ends facing a lead."""

    def __init__(self, recogniser: Recogniser) -> None:
        self._recogniser = recogniser
        self.taken: list[Route] = []

    def find(
        self, names: Sequence[str], objects: Sequence[SceneObject], floor: Floor
    ) -> list[Lead]:
        """All that may be one of `names`, and is due a look."""
        if not names:
            return []
        recogniser, obstacles = self._recogniser, _obstacles(objects, floor)
        spots = [item.center[:2] for item in objects]
        spots += [floor.spots(np.argwhere(cells).mean(axis=0)) for cells, _ in obstacles]
        sizes = [item.size for item in objects] + [size for _, size in obstacles]
        if not spots:
            return []
        # As far as its pictures leave doubt, a thing is judged by its size and its place.
        shares = np.pad(recogniser.shares(objects), ((0, len(obstacles)), (0, 0)))
        doubt, chances = 1 - shares.max(axis=1), np.zeros(len(spots))
        for name in names:
            odds = belonging(name, np.array(spots), objects, floor, recogniser)
            guess = _UNSEEN * odds * recogniser.may_be_part(name, np.array(sizes))
            seen = shares @ recogniser.covered(name)
            chances = np.maximum(chances, (seen < SURE) * (seen + doubt * guess))
        found = [
            Lead(spot, sight.boxes([item], floor), item.size.max(), chance, item)
            for item, spot, chance in zip(objects, spots, chances, strict=False)
            if chance > _LEAST
        ] + [
            Lead(spots[k], cells, max(*size, _PART), chances[k])
            for k, (cells, size) in enumerate(obstacles, len(objects))
            if chances[k] > _LEAST
        ]
        return [lead for lead in found if len(self._tried(lead)) < lead.looks]

    def choose(
        self, leads: Sequence[Lead], routes: Routes, begun: Route | None, bar: float
    ) -> tuple[Lead, Route] | None:
        """The look with the most chance for its way, if that is over `bar`."""
        best = None
        for lead in leads:
            kept = begun is not None and lead.is_at(begun.facing)
            cell = routes.floor.index(begun.points[-1]) if begun and kept else None
            if cell is None or not routes.roomy[tuple(cell)]:
                cell = sight.vantage(lead.cells, lead.size, routes, self._tried(lead), lead.chance)
            if cell is None:
                continue
            if (worth := (1 + kept) * lead.chance / (routes.length[tuple(cell)] + 0.5)) > bar:
                best, bar = (lead, routes.to(cell, lead.spot)), worth
        return best

    def _tried(self, lead: Lead) -> list[np.ndarray]:
        return [look.points[-1] for look in self.taken if lead.is_at(look.facing)]


def _obstacles(objects: Sequence[SceneObject], floor: Floor) -> list[tuple[np.ndarray, np.ndarray]]:
    """The cells and the size of each that is neither a wall nor a mapped object."""
    known = sight.widened(sight.walls(floor), 2) | sight.widened(sight.boxes(objects, floor), 3)
    rest = (floor.cells > BLOCKED) & ~known
    count, parts = cv2.connectedComponents(sight.widened(rest, 2).astype(np.uint8))
    found = []
    for part in np.flatnonzero(np.bincount(parts[rest], minlength=count) >= _SCRAP):
        own = rest & (parts == part)
        sides = cv2.minAreaRect(np.argwhere(own).astype(np.float32))[1]
        found.append((own, CELL * np.array([*sides, floor.cells[own].max() - BLOCKED])))
    return found
