"""Furniture from boxes and solids of revolution, in varied proportions and colours.

A piece stands on z = 0, with its back at x = 0, its front towards +x and its middle at y = 0.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.sim.camera import Model, placed
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tabletop import COLORS, Color

Span = tuple[float, float]
_WOODS = ((150, 105, 65), (105, 68, 42), (196, 160, 112), (72, 50, 38), (172, 120, 80))
_CLOTHS = ((60, 90, 160), (165, 50, 50), (70, 125, 85), (110, 110, 118), (205, 165, 60))
_WHITE, _STEEL, _DARK = (240, 240, 238), (170, 174, 180), (26, 26, 30)


class _Piece:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.between = rng, rng.uniform
        self.parts: list[Model] = []
        self.wood, self.cloth = (self.tint(one[rng.integers(5)]) for one in (_WOODS, _CLOTHS))

    def tint(self, color: Color, gain: float = 1.0) -> Color:
        red, green, blue = (gain * np.array(color) + self.between(-6, 6, 3)).clip(0, 255)
        return int(red), int(green), int(blue)

    def solid(self, color: Color, x: Span, y: Span | float, z: Span, shape: str = "box") -> None:
        """A single number for `y` is a width about the middle."""
        low, high = np.array([x, y if isinstance(y, tuple) else (-y / 2, y / 2), z]).T
        unit = make_mesh(shape, np.ones(3))
        mesh = unit._replace(vertices=unit.vertices * (high - low))
        self.parts.append(Model(placed(mesh, (low + high) / 2), color))

    def disc(self, color: Color, x: Span, y: float, z: float, across: float) -> None:
        """A cylinder that faces the front."""
        turn = Rotation.from_euler("y", np.pi / 2).as_quat()
        mesh = make_mesh("can", (across, across, x[1] - x[0]))
        self.parts.append(Model(placed(mesh, (sum(x) / 2, y, z), turn), color))

    def legs(self, color: Color, depth: float, width: float, height: float, thick: float) -> None:
        for x in (0.02, depth - thick - 0.02):
            for y in (0.02 - width / 2, width / 2 - thick - 0.02):
                self.solid(color, (x, x + thick), (y, y + thick), (0, height))

    def fronts(self, color: Color, x: float, y: Span, z: Span, columns: int, rows: int) -> None:
        """Doors if there is one row, else drawers, each with its handle."""
        ys, zs = np.linspace(*y, columns + 1).tolist(), np.linspace(*z, rows + 1).tolist()
        self.solid(_DARK, (x, x + 0.002), y, z)
        for column, row in np.ndindex(columns, rows):
            across = (ys[column] + 0.008, ys[column + 1] - 0.008)
            self.solid(color, (x, x + 0.018), across, (zs[row] + 0.008, zs[row + 1] - 0.008))
            at, up = sum(across) / 2, (zs[row] + zs[row + 1]) / 2
            if rows > 1:
                self.solid(_STEEL, (x, x + 0.04), (at - 0.07, at + 0.07), (up - 0.01, up + 0.01))
            else:
                at = across[0] + 0.05 if column % 2 else across[1] - 0.05
                self.solid(_STEEL, (x, x + 0.04), (at - 0.01, at + 0.01), (up - 0.1, up + 0.1))


def _couch(p: _Piece, seats: int) -> None:
    depth, arm, back = p.between(0.75, 0.9), p.between(0.12, 0.2), p.between(0.8, 0.95)
    inner = seats * p.between(0.52, 0.64)
    p.legs(p.wood, depth, inner + 2 * arm, 0.1, 0.06)
    p.solid(p.cloth, (0, depth), inner, (0.1, 0.3))
    p.solid(p.cloth, (0, 0.18), inner + 2 * arm, (0.1, back - 0.06))
    for y in (-inner / 2 - arm, inner / 2):
        p.solid(p.tint(p.cloth, 0.88), (0, depth), (y, y + arm), (0.1, 0.55))
        p.disc(p.tint(p.cloth, 0.92), (0, depth), y + arm / 2, 0.55, arm)
    for y in np.linspace(-inner / 2, inner / 2, seats, endpoint=False):
        across = (y + 0.012, y + inner / seats - 0.012)
        p.solid(p.tint(p.cloth, 1.15), (0.18, depth + 0.02), across, (0.31, 0.45))
        p.solid(p.tint(p.cloth, 1.08), (0.18, 0.32), across, (0.46, back))


def _chair(p: _Piece) -> None:
    side, top = p.between(0.4, 0.46), p.between(0.85, 1.0)
    p.legs(p.wood, side, side, 0.43, 0.04)
    p.solid(p.wood if p.rng.random() < 0.5 else p.cloth, (0, side), side, (0.43, 0.48))
    for y in np.linspace(0.02 - side / 2, side / 2 - 0.06, p.rng.integers(3, 6)):
        p.solid(p.wood, (0.02, 0.05), (y, y + 0.04), (0.48, top))
    p.solid(p.wood, (0.015, 0.055), side - 0.03, (top - 0.09, top))


def _stool(p: _Piece) -> None:
    side, height = p.between(0.32, 0.38), p.between(0.5, 0.68)
    p.legs(p.wood, side, side, height, 0.035)
    for x in (0.02, side - 0.05):
        p.solid(p.wood, (x, x + 0.03), side - 0.05, (0.2, 0.23))
    p.solid(p.cloth, (-0.03, side + 0.03), side + 0.06, (height, height + 0.05), "can")


def _table(p: _Piece) -> None:
    depth, width, height = p.between(0.65, 0.9), p.between(1.0, 1.5), p.between(0.68, 0.76)
    p.legs(p.wood, depth, width - 0.06, height - 0.04, 0.06)
    p.solid(p.wood, (0.04, depth - 0.04), width - 0.14, (height - 0.11, height - 0.04))
    p.solid(p.tint(p.wood, 1.1), (0, depth), width, (height - 0.04, height))


def _bed(p: _Piece) -> None:
    length, width = p.between(1.9, 2.05), p.between(0.95, 1.6)
    p.legs(p.wood, length, width, 0.14, 0.07)
    p.solid(p.wood, (0, length), width, (0.14, 0.3))
    p.solid(p.wood, (0, 0.06), width, (0.14, p.between(0.9, 1.1)))
    p.solid(_WHITE, (0.06, length - 0.03), width - 0.05, (0.3, 0.5))
    p.solid(p.cloth, (0.7, length - 0.01), width + 0.02, (0.32, 0.54))
    pillows = 1 + (width > 1.25)
    for y in np.linspace(-width / 2, width / 2, pillows, endpoint=False):
        p.solid(_WHITE, (0.08, 0.55), (y + 0.06, y + width / pillows - 0.06), (0.47, 0.68), "ball")


def _storage(p: _Piece, depth: float, width: float, height: float, columns: int, rows: int) -> None:
    p.solid(p.wood, (0, depth), width, (0, height))
    inset = (0.03 - width / 2, width / 2 - 0.03)
    p.fronts(p.tint(p.wood, 1.12), depth, inset, (0.08, height - 0.04), columns, rows)


def _shelf(p: _Piece) -> None:
    width, height = p.between(0.7, 1.1), p.between(1.3, 1.8)
    p.solid(p.tint(p.wood, 0.6), (0, 0.02), width, (0, height))
    for y in (-width / 2, width / 2 - 0.03):
        p.solid(p.wood, (0, 0.32), (y, y + 0.03), (0, height))
    for z in np.linspace(0.04, height - 0.03, round(height / 0.36) + 1):
        p.solid(p.wood, (0, 0.32), width, (z, z + 0.03))
        y, end = 0.035 - width / 2, p.between(0, width / 2 - 0.09)
        while y < end and z < height - 0.1:
            across, paint = (y, y + p.between(0.025, 0.05)), [*COLORS.values()][p.rng.integers(12)]
            p.solid(p.tint(paint, 0.8), (0.03, 0.29), across, (z, z + p.between(0.21, 0.29)))
            y = across[1] + 0.003


def _television(p: _Piece) -> None:
    width = p.between(0.95, 1.3)
    p.solid(p.wood, (0, 0.36), 0.75 * width, (0, 0.35))
    p.solid(_DARK, (0.08, 0.28), 0.35, (0.35, 0.37))
    p.solid(_DARK, (0.15, 0.19), 0.08, (0.37, 0.5))
    p.solid(_DARK, (0.15, 0.2), width, (0.45, 0.45 + 0.58 * width))
    p.solid(p.tint((45, 60, 90)), (0.2, 0.203), width - 0.05, (0.475, 0.425 + 0.58 * width))


def _plant(p: _Piece) -> None:
    p.solid(p.tint((180, 95, 60)), (0.12, 0.42), 0.3, (0, 0.3), "cup")
    p.solid((55, 40, 30), (0.14, 0.4), 0.26, (0.24, 0.27), "can")
    height = p.between(0.7, 1.05)
    p.solid((80, 90, 45), (0.255, 0.285), 0.03, (0.25, height), "can")
    leaf = make_mesh("ball", np.ones(3))
    leaf = leaf._replace(vertices=leaf.vertices * (0.27, 0.09, 0.012) + (0.14, 0, 0))
    for z in np.linspace(0.38, height, 26):
        turn = Rotation.from_euler("xyz", p.between((-0.9, -1.0, 0), (0.9, 0.1, 2 * np.pi)))
        green = p.tint((55, 135, 55), p.between(0.7, 1.2))
        p.parts.append(Model(placed(leaf, (0.27, 0, z), turn.as_quat()), green))


def _lamp(p: _Piece) -> None:
    height, across = p.between(1.25, 1.55), p.between(0.34, 0.44)
    middle = across / 2
    p.solid(_DARK, (middle - 0.15, middle + 0.15), 0.3, (0, 0.06), "can")
    p.solid(_DARK, (middle - 0.02, middle + 0.02), 0.04, (0, height - 0.1), "can")
    p.solid(p.tint((250, 225, 160)), (0, across), across, (height, height - 0.3), "cup")


def _refrigerator(p: _Piece) -> None:
    width, height, split = p.between(0.6, 0.75), p.between(1.55, 1.85), p.between(0.6, 0.7)
    paint = p.tint(_WHITE if p.rng.random() < 0.5 else _STEEL)
    p.solid(paint, (0, 0.58), width, (0, height))
    p.solid(_DARK, (0.58, 0.595), width - 0.01, (0, height - 0.01))
    for low, high in ((0.07, split * height - 0.01), (split * height + 0.01, height)):
        p.solid(paint, (0.595, 0.65), width, (low, high))
        grip = (high - 0.45, high - 0.06) if low < 0.1 else (low + 0.06, low + 0.33)
        p.solid((70, 72, 78), (0.65, 0.69), (width / 2 - 0.09, width / 2 - 0.06), grip)


def _washing_machine(p: _Piece) -> None:
    p.solid(p.tint(_WHITE), (0, 0.56), 0.6, (0, p.between(0.83, 0.88)))
    p.disc(_STEEL, (0.56, 0.585), 0, 0.4, p.between(0.42, 0.47))
    p.disc((35, 42, 58), (0.56, 0.59), 0, 0.4, 0.33)
    p.disc(_STEEL, (0.56, 0.59), 0, 0.76, 0.08)
    p.solid(_DARK, (0.56, 0.565), (0.1, 0.25), (0.73, 0.79))
    p.solid(_STEEL, (0.56, 0.565), (-0.27, -0.1), (0.72, 0.8))


def _oven(p: _Piece) -> None:
    p.solid(p.tint(_WHITE if p.rng.random() < 0.5 else _STEEL), (0, 0.58), 0.6, (0, 0.86))
    p.solid(_DARK, (0.58, 0.59), 0.52, (0.2, 0.68))
    p.solid((85, 70, 55), (0.59, 0.593), 0.38, (0.29, 0.55))
    p.solid(_STEEL, (0.59, 0.63), 0.46, (0.62, 0.645))
    for y in np.linspace(-0.21, 0.21, 5).tolist():
        p.disc(_DARK, (0.58, 0.61), y, 0.77, 0.05)
    for x, y in ((0.07, -0.23), (0.07, 0.04), (0.33, -0.23), (0.33, 0.04)):
        p.solid(_DARK, (x, x + 0.19), (y, y + 0.19), (0.86, 0.88), "can")


def _toilet(p: _Piece) -> None:
    paint, top = p.tint(_WHITE), p.between(0.74, 0.82)
    p.solid(paint, (0, 0.19), 0.4, (0.36, top))
    p.solid(p.tint(paint, 0.95), (0, 0.205), 0.43, (top, top + 0.03))
    p.solid(_STEEL, (0.19, 0.21), (0.09, 0.16), (top - 0.09, top - 0.07))
    p.solid(paint, (0.08, 0.55), 0.25, (0, 0.36), "can")
    p.solid(paint, (0.17, 0.7), 0.39, (0.17, 0.41), "bowl")
    p.solid(paint, (0.17, 0.71), 0.41, (0.39, 0.425), "can")
    p.solid((120, 140, 155), (0.28, 0.63), 0.25, (0.42, 0.427), "can")


def _bathtub(p: _Piece) -> None:
    paint, length, height = p.tint(_WHITE), p.between(1.45, 1.7), p.between(0.52, 0.6)
    p.legs(_STEEL, 0.6, 0.6 * length, 0.14, 0.07)
    p.solid(paint, (0, 0.75), length, (0.1, height), "cup")
    at = length / 2 - 0.08
    p.solid(_STEEL, (0.355, 0.395), (at, at + 0.04), (height - 0.1, height + 0.22))
    p.solid(_STEEL, (0.355, 0.395), (at - 0.18, at + 0.04), (height + 0.19, height + 0.23))


def _bin(p: _Piece) -> None:
    across, height = p.between(0.28, 0.36), p.between(0.42, 0.6)
    p.solid(p.tint(_STEEL, 0.8), (0, across), across, (0.03, height), "can")
    for z in (0, height):
        p.solid(_DARK, (-0.008, across + 0.008), across + 0.016, (z, z + 0.045), "can")
    p.solid(_DARK, (across, across + 0.06), 0.1, (0.01, 0.035))


_MAKERS: dict[str, Callable[[_Piece], None]] = {
    "sofa": lambda p: _couch(p, int(p.rng.integers(2, 4))),
    "armchair": lambda p: _couch(p, 1),
    "chair": _chair,
    "stool": _stool,
    "table": _table,
    "bed": _bed,
    "wardrobe": lambda p: _storage(p, 0.55, p.between(0.9, 1.3), p.between(1.75, 1.95), 2, 1),
    "cabinet": lambda p: _storage(p, 0.42, p.between(0.6, 1.1), p.between(0.65, 0.9), 1, 3),
    "shelf": _shelf,
    "television": _television,
    "plant": _plant,
    "lamp": _lamp,
    "refrigerator": _refrigerator,
    "washing machine": _washing_machine,
    "oven": _oven,
    "toilet": _toilet,
    "bathtub": _bathtub,
    "bin": _bin,
}
CATEGORIES = tuple(_MAKERS)


def make_piece(category: str, rng: np.random.Generator) -> list[Model]:
    piece = _Piece(rng)
    _MAKERS[category](piece)
    return piece.parts
