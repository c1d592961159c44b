"""Seeded houses: rooms joined by doorways, furnished. The floor is z = 0."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from leo_ros.perception import occupancy
from leo_ros.sim.camera import Model, Stage, placed
from leo_ros.sim.furniture import make_piece
from leo_ros.sim.raster import Interior
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tabletop import COLORS, Color
from leo_ros.skills.routes import distances

CELL = 0.025
"""Of the true floor plan, in metres."""
_WALL, _HEIGHT, _LINTEL, _SHORTEST = 0.12, 2.5, 2.05, 2.6
_ROOMS = (
    ("sofa", "television", "armchair", "table", "shelf", "lamp", "plant"),
    ("bed", "wardrobe", "cabinet", "chair", "lamp"),
    ("refrigerator", "oven", "table", "cabinet", "chair", "stool", "bin"),
    ("bathtub", "toilet", "washing machine", "bin"),
    ("table", "shelf", "chair", "armchair", "cabinet", "plant"),
)
"""What a living room, a bedroom, a kitchen, a bathroom and a study may hold."""
_SMALL = {
    "bowl": (0.22, 0.22, 0.09),
    "bottle": (0.08, 0.08, 0.28),
    "mug": (0.14, 0.1, 0.11),
    "ball": (0.14, 0.14, 0.14),
}
_PAINTS = ((226, 220, 205), (200, 210, 218), (208, 216, 196), (228, 208, 196))
_FLOORS = ((168, 140, 108), (140, 140, 144), (188, 178, 160), (118, 96, 78))


@dataclass(frozen=True, eq=False)
class Body:
    """A part of a house, and the truth about it. Structure has the category ""."""

    category: str
    parts: list[Model]

    @cached_property
    def bounds(self) -> np.ndarray:
        """(2, 3): the least and the greatest coordinates."""
        vertices = np.concatenate([part.mesh.vertices for part in self.parts])
        return np.array([vertices.min(axis=0), vertices.max(axis=0)])

    def put(self, spot: np.ndarray, yaw: float) -> Body:
        """Turned about the origin, which then goes to that spot on the floor."""
        turn = Rotation.from_euler("z", yaw).as_quat()
        parts = [Model(placed(mesh, (*spot, 0), turn), paint) for mesh, paint in self.parts]
        return Body(self.category, parts)

    def distance(self, spots: np.ndarray) -> np.ndarray:
        """From spots on the floor, (..., 2), to its footprint."""
        return np.linalg.norm(spots - spots.clip(*self.bounds[:, :2]), axis=-1)


@dataclass(frozen=True, eq=False)
class House:
    """It reaches from the origin to `size`. A body's id is its index plus 1."""

    size: np.ndarray
    bodies: list[Body]
    structure: list[Body]
    rooms: list[np.ndarray]
    """Each (2, 2): the least and the greatest x and y."""

    @cached_property
    def stage(self) -> Stage:
        return Interior([x for body in self.bodies + self.structure for x in body.parts])

    @cached_property
    def owners(self) -> np.ndarray:
        """The body id of each of the stage's models; 0 for structure."""
        ids = [*range(1, len(self.bodies) + 1), *[0] * len(self.structure)]
        return np.repeat(ids, [len(body.parts) for body in self.bodies + self.structure])

    @cached_property
    def obstacles(self) -> np.ndarray:
        """(N, 2, 2): the footprint of all that a robot cannot drive through or under."""
        bounds = np.array([body.bounds for body in self.bodies + self.structure])
        return bounds[(bounds[:, 1, 2] > 0) & (bounds[:, 0, 2] < _LINTEL - 0.01), :, :2]

    @cached_property
    def clearance(self) -> np.ndarray:
        """The floor plan, indexed by x and y: metres from each cell to the nearest obstacle."""
        free = np.ones(np.ceil(self.size / CELL).astype(int), np.uint8)
        for (x0, y0), (x1, y1) in np.round(self.obstacles / CELL).astype(int).clip(0):
            free[x0:x1, y0:y1] = 0
        return CELL * cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)

    @cached_property
    def spots(self) -> np.ndarray:
        """The x and y of each cell of the floor plan."""
        return (np.moveaxis(np.indices(self.clearance.shape), 0, -1) + 0.5) * CELL

    def ways(self, bodies: list[Body], reach: float, radius: float) -> np.ndarray:
        """From each cell, how far a round robot drives to be within reach of one, in its room."""
        there = np.zeros(self.clearance.shape, bool)
        for body in bodies:
            middle = body.bounds[:, :2].mean(axis=0)
            low, high = next(x for x in self.rooms if ((x[0] < middle) & (middle < x[1])).all())
            inside = ((low < self.spots) & (self.spots < high)).all(axis=2)
            there |= inside & (body.distance(self.spots) < reach)
        cost = np.where(self.clearance > radius, CELL / occupancy.CELL, np.inf)
        return distances(cost, np.argwhere(there & np.isfinite(cost)), np.inf)

    def gap(self, spot: np.ndarray) -> float:
        """The exact distance from a spot to the nearest obstacle."""
        nearest = spot.clip(self.obstacles[:, 0], self.obstacles[:, 1])
        return float(np.linalg.norm(spot - nearest, axis=1).min())


def make_house(seed: int, rooms: int | None = None) -> House:
    """Three to five rooms, unless `rooms` says otherwise."""
    rng = np.random.default_rng([5, seed])
    count = rooms or int(rng.integers(3, 6))
    size = np.sqrt(count * rng.uniform(17, 22)) * rng.uniform(1.05, 1.25) ** np.array([1, -1])
    paint, floor = _PAINTS[rng.integers(4)], _FLOORS[rng.integers(4)]
    areas, walls, doors = _divide(size, count, rng)
    structure = [
        slab(floor, (0, 0, -0.1), (*size, 0)),
        slab((240, 240, 240), (0, 0, _HEIGHT), (*size, _HEIGHT + 0.1)),
        *(slab(paint, (*low, 0), (*high, _HEIGHT)) for low, high in walls),
        *(slab(paint, (*low, _LINTEL), (*high, _HEIGHT)) for low, high in doors),
    ]
    bodies: list[Body] = []
    for number, area in enumerate(sorted(areas, key=lambda a: -np.prod(a[1] - a[0]))):
        pieces: list[Body] = []
        for category in _ROOMS[number % len(_ROOMS)]:
            if rng.random() < 0.85 and (piece := _furnish(category, area, pieces, doors, rng)):
                pieces.append(piece)
        tops = [piece for piece in pieces if piece.category in ("table", "cabinet")]
        bodies += pieces + [ornament(top, rng) for top in tops if rng.random() < 0.7]
    return House(size, bodies, structure, areas)


def slab(color: Color, low: ArrayLike, high: ArrayLike) -> Body:
    mesh = placed(make_mesh("box", np.subtract(high, low)), np.add(low, high) / 2)
    return Body("", [Model(mesh, color)])


def _divide(
    size: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
    """Rooms, walls and doorways. Each cut halves the largest room, by a wall with one doorway."""
    inner = np.array([(_WALL, _WALL), size - _WALL])
    areas = [inner]
    doors: list[np.ndarray] = []
    walls = [np.array([(0, 0), np.where(end, size, _WALL)]) for end in np.eye(2, dtype=bool)]
    walls += [size - wall[::-1] for wall in walls]
    for _ in range(100 * count):
        if len(areas) == count:
            break
        areas.sort(key=lambda area: np.prod(area[1] - area[0]))
        low, high = areas[-1]
        axis = int((high - low).argmax())
        if high[axis] - low[axis] < 2 * _SHORTEST:
            break
        wall = np.array([low, high])
        cut = rng.uniform(low[axis] + _SHORTEST, high[axis] - _SHORTEST)
        wall[:, axis] = cut - _WALL / 2, cut + _WALL / 2
        if any(apart(wall, door) < 0.3 for door in doors):
            continue
        width = rng.uniform(0.85, 1.1)
        start = rng.uniform(low[1 - axis] + 0.4, high[1 - axis] - width - 0.4)
        before, door, after, first, second = *np.array([wall] * 3), *np.array([areas.pop()] * 2)
        before[1, 1 - axis], after[0, 1 - axis] = door[:, 1 - axis] = start, start + width
        first[1, axis], second[0, axis] = wall[:, axis]
        areas += [first, second]
        walls += [before, after]
        doors.append(door)
    return areas, walls, doors


def apart(a: np.ndarray, b: np.ndarray) -> float:
    """The distance between two rectangles."""
    return float(np.linalg.norm(np.maximum(a[0] - b[1], b[0] - a[1])[:2].clip(0)))


def _furnish(
    category: str,
    area: np.ndarray,
    others: list[Body],
    doors: list[np.ndarray],
    rng: np.random.Generator,
) -> Body | None:
    """Against a wall or, for what can stand free, in the room; never in the way of a door."""
    parts = make_piece(category, rng)
    for _ in range(60):
        side = int(rng.integers(4))
        turn = Rotation.from_euler("z", side * np.pi / 2)
        corners = turn.apply(Body(category, parts).bounds)[:, :2]
        least, most = area[0] - corners.min(axis=0), area[1] - corners.max(axis=0)
        spot = rng.uniform(least + 0.05, np.maximum(most - 0.05, least + 0.05))
        loose = category in ("table", "chair", "stool", "armchair") and rng.random() < 0.4
        if not loose:
            gap = rng.uniform(0.03, 0.15)
            spot[side % 2] = (least + gap if side < 2 else most - gap)[side % 2]
        footprint = np.sort(corners, axis=0) + spot
        # Gaps are too narrow for a robot or wide enough; a way round is always left.
        gaps = [apart(footprint, other.bounds[:, :2]) for other in others]
        roomy = all(gap > 0.8 or (not loose and 0.15 < gap < 0.35) for gap in gaps)
        roomy &= bool((most - least)[side % 2] > 0.95)
        margin = min(*(spot - least), *(most - spot))
        if roomy and margin > 0.8 * loose and all(apart(footprint, x) > 0.85 for x in doors):
            return Body(category, parts).put(spot, side * np.pi / 2)
    return None


def ornament(support: Body, rng: np.random.Generator) -> Body:
    category = str(rng.choice(list(_SMALL)))
    size, (low, high) = np.array(_SMALL[category]) * rng.uniform(0.9, 1.1), support.bounds
    spot = rng.uniform(low[:2] + 0.17, high[:2] - 0.17)
    mesh = placed(make_mesh(category, size), (*spot, high[2] + size[2] / 2))
    return Body(category, [Model(mesh, [*COLORS.values()][rng.integers(8)])])
