"""Seeded tabletop scenes. The robot's base is the origin, z is up and the table top is z = 0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sim.shapes import MUG_BODY, WALL

Color = tuple[int, int, int]

COLORS: dict[str, Color] = {
    "red": (215, 45, 45),
    "green": (55, 160, 70),
    "blue": (50, 100, 205),
    "yellow": (238, 210, 55),
    "orange": (242, 135, 30),
    "purple": (140, 75, 175),
    "pink": (250, 155, 185),
    "cyan": (70, 200, 210),
    "brown": (125, 80, 48),
    "gray": (135, 135, 135),
    "white": (245, 245, 245),
    "black": (28, 28, 30),
}
TABLE_COLORS: tuple[Color, ...] = ((196, 178, 150), (70, 72, 76), (190, 192, 196))
WORKSPACE = ((0.25, -0.42), (0.75, 0.42))
"""Least and greatest (x, y) that objects cover."""

# Range of the length in metres, then of the width and the height as shares of it.
_SIZES = {
    "block": ((0.035, 0.05), (1, 1), (1, 1)),
    "bowl": ((0.115, 0.16), (1, 1), (0.32, 0.42)),
    "cup": ((0.065, 0.08), (1, 1), (1.1, 1.4)),
    "mug": ((0.105, 0.12), (MUG_BODY, MUG_BODY), (0.75, 0.9)),
    "bottle": ((0.055, 0.07), (1, 1), (2.6, 3.2)),
    "can": ((0.055, 0.07), (1, 1), (1.3, 1.8)),
    "ball": ((0.045, 0.075), (1, 1), (1, 1)),
    "plate": ((0.15, 0.2), (1, 1), (0.09, 0.11)),
    "box": ((0.1, 0.16), (0.55, 0.75), (0.3, 0.6)),
    "tray": ((0.18, 0.24), (0.7, 0.9), (0.2, 0.25)),
    "square": ((0.11, 0.14), (1, 1), (0.007, 0.007)),
}
CATEGORIES = tuple(_SIZES)
_HOLLOW = ("bowl", "plate", "tray")
_CARRIES = {"block": ("box", *_HOLLOW), "ball": _HOLLOW, "can": ("box", "tray")}


@dataclass(frozen=True, eq=False)
class Body:
    """A simulated object, and the truth about it."""

    id: int
    category: str
    color: str
    position: np.ndarray
    """Centre of its box."""
    size: np.ndarray
    orientation: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 0.0, 1.0]))
    support: int = 0
    """Id of the body that it lies in or on; 0 for the table."""


@dataclass(frozen=True, eq=False)
class Tabletop:
    """Bodies on a table. Use `dataclasses.replace` to move or remove one."""

    bodies: tuple[Body, ...]
    table_color: Color = TABLE_COLORS[0]


def make_body(
    id: int,
    category: str,
    color: str,
    size: Sequence[float],
    at: Sequence[float] | Body,
    yaw: float = 0.0,
) -> Body:
    """A body at rest: on the table at (x, y), or in or on the middle of another body."""
    foot, support = np.zeros(3), 0
    if isinstance(at, Body):
        rise = WALL - at.size[2] / 2 if at.category in _HOLLOW else at.size[2] / 2
        foot, support = at.position + np.array([0, 0, rise]), at.id
    else:
        foot[:2] = at
    centre = foot + np.array([0, 0, size[2] / 2])
    orientation = Rotation.from_euler("z", yaw).as_quat()
    return Body(id, category, color, centre, np.array(size, float), orientation, support)


def demo_scene() -> Tabletop:
    """A fixed scene in which colour and name single out every object."""
    things = [
        ("block", "red", (0.045, 0.045, 0.045), (0.64, -0.12), 0.5),
        ("bowl", "green", (0.15, 0.15, 0.058), (0.58, 0.14), 0.0),
        ("block", "blue", (0.045, 0.045, 0.045), (0.47, -0.02), 1.0),
        ("bowl", "yellow", (0.14, 0.14, 0.055), (0.38, -0.22), 0.0),
        ("mug", "purple", (0.118, 0.085, 0.095), (0.57, -0.31), -1.4),
        ("bottle", "cyan", (0.065, 0.065, 0.2), (0.35, 0.13), 0.0),
        ("ball", "orange", (0.07, 0.07, 0.07), (0.5, 0.32), 0.0),
    ]
    return Tabletop(tuple(make_body(i + 1, *thing) for i, thing in enumerate(things)))


def make_scene(
    seed: int,
    count: int | None = None,
    *,
    categories: Sequence[str] = CATEGORIES,
    colors: Sequence[str] = tuple(COLORS),
    clutter: float = 0.3,
) -> Tabletop:
    """A random scene of `count` bodies (default 4 to 9), or of as many as fit.

    `clutter` is the chance that a body touches, or lies in or on, an earlier one.
    """
    for chosen, known in ((categories, CATEGORIES), (colors, tuple(COLORS))):
        if not chosen or set(chosen) - set(known):
            raise InputError(f"cannot use {list(chosen)}; choose from {', '.join(known)}")
    rng = np.random.default_rng(seed)
    table_color = TABLE_COLORS[rng.integers(len(TABLE_COLORS))]
    bodies: list[Body] = []
    for _ in range(int(rng.integers(4, 10)) if count is None else count):
        category, color = str(rng.choice(categories)), str(rng.choice(colors))
        length, width, height = (rng.uniform(*limits) for limits in _SIZES[category])
        size = (length, length * width, length * height)
        close = rng.random() < clutter
        carrier = _carrier(category, size, bodies) if close else None
        at = carrier or _free_spot(rng, _radius(category, size), bodies, close)
        if at is not None:
            bodies.append(make_body(len(bodies) + 1, category, color, size, at, rng.uniform(0, 7)))
    return Tabletop(tuple(bodies), table_color)


def _radius(category: str, size: Sequence[float] | np.ndarray) -> float:
    cornered = category in ("block", "box", "tray", "square")
    return float(np.hypot(size[0], size[1]) if cornered else size[0]) / 2


def _carrier(category: str, size: Sequence[float], bodies: list[Body]) -> Body | None:
    """A body with room for this one, and nothing on it yet."""
    taken = {body.support for body in bodies}
    for body in bodies:
        room = body.size[1] * (0.55 if body.category == "bowl" else 1.0)
        fits = 2 * _radius(category, size) < room
        if body.category in _CARRIES.get(category, ()) and fits and body.id not in taken:
            return body
    return None


def _free_spot(
    rng: np.random.Generator, radius: float, bodies: list[Body], touching: bool
) -> tuple[float, float] | None:
    low, high = np.array(WORKSPACE) + np.array([[radius], [-radius]])
    centres = np.array([body.position[:2] for body in bodies]).reshape(-1, 2)
    reach = np.array([_radius(body.category, body.size) + radius for body in bodies])
    for _ in range(200):
        spot, gap = rng.uniform(low, high), 0.02
        if touching and bodies:
            other, angle = rng.integers(len(bodies)), rng.uniform(0, 2 * np.pi)
            spot = centres[other] + reach[other] * np.array([np.cos(angle), np.sin(angle)])
            gap = -1e-6
        clear = np.linalg.norm(centres - spot, axis=1) >= reach + gap
        if clear.all() and (spot >= low).all() and (spot <= high).all():
            return spot[0], spot[1]
    return None
