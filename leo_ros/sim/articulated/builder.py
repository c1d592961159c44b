"""Draws an articulated object on its faces. On a face, u is right, v is up and n is out."""

from __future__ import annotations

import colorsys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from leo_ros.perception.oriented import Box, rigid, transform
from leo_ros.perception.parts import Joint, Motion, Part
from leo_ros.sim.articulated.model import Articulated, Link, Solid
from leo_ros.sim.shapes import Mesh
from leo_ros.sim.tabletop import Color

T = TypeVar("T")
Span = tuple[float, float]
FRONT = rigid(np.array([[0, 0, -1], [-1, 0, 0], [0, 1, 0]]))
"""The plane x = 0, with the body behind it."""
U, V, N = np.eye(3)


def top(height: float) -> np.ndarray:
    """A level face, whose v leads from the front to the back."""
    return rigid(np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), np.array([0, 0, height]))


def shifted(face: np.ndarray, u: float, v: float, n: float = 0, turn: float = 0) -> np.ndarray:
    c, s = np.cos(turn), np.sin(turn)
    return face @ rigid(np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]]), np.array([u, v, n]))


def around(middle: float, length: float) -> Span:
    return middle - length / 2, middle + length / 2


@cache
def _outline(roundness: float) -> np.ndarray:
    """From a square (0) to a circle (1), between -1 and 1."""
    if not roundness:
        return np.array([(1.0, 1), (-1, 1), (-1, -1), (1, -1)])
    angles = np.arange(16) * np.pi / 8
    ring = np.c_[np.cos(angles), np.sin(angles)].round(9)
    return np.sign(ring) * np.abs(ring) ** roundness


@cache
def _triangles(sides: int) -> np.ndarray:
    """Of a prism, wound outwards."""
    a, fan = np.arange(sides), np.arange(1, sides - 1)
    b = (a + 1) % sides
    walls = [np.c_[a, b, b + sides], np.c_[a, b + sides, a + sides]]
    return np.concatenate(
        [*walls, np.c_[0 * fan, fan + 1, fan], np.c_[0 * fan, fan, fan + 1] + sides]
    )


class Builder:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._solids: list[Solid] = []
        self._links = [Link(Joint(), 0.0)]
        self._parts: list[tuple[str, np.ndarray, Joint, int]] = []
        self._link, self._part = 0, -1
        self.body = self.paint()
        self.panel = self.body if self.chance(0.55) else self.paint()
        self.trim = self.panel if self.chance(0.2) else self.paint()
        self.dark: Color = self.shade((40, 42, 48), 0.6)

    def __call__(self, low: float, high: float) -> float:
        """A length from the range; ratios are equally likely where it is above zero."""
        share = self.rng.random()
        return low * (high / low) ** share if 0 < low < high else low + (high - low) * share

    def chance(self, share: float) -> bool:
        return bool(self.rng.random() < share)

    def count(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def pick(self, *options: T) -> T:
        return options[self.count(0, len(options) - 1)]

    def paint(self) -> Color:
        """White, grey, black, wood or any colour."""
        hue, saturation, value = self.pick(
            (self(0, 1), self(0, 0.08), self(0.75, 1)),
            (self(0, 1), self(0, 0.1), self(0.3, 0.75)),
            (self(0, 1), self(0, 0.5), self(0.08, 0.3)),
            (self(0.04, 0.11), self(0.3, 0.75), self(0.3, 0.9)),
            (self(0, 1), self(0.2, 0.9), self(0.25, 0.95)),
        )
        red, green, blue = (int(255 * x) for x in colorsys.hsv_to_rgb(hue, saturation, value))
        return red, green, blue

    def shade(self, color: Color, spread: float) -> Color:
        factor = 1 + self(-spread, spread)
        red, green, blue = (int(min(x * factor, 255)) for x in color)
        return red, green, blue

    def slab(
        self,
        face: np.ndarray,
        u: Span,
        v: Span,
        n: Span,
        color: Color,
        roundness: float = 0.0,
        taper: float = 1.0,
    ) -> None:
        """A prism along n, whose outer end is `taper` times as wide."""
        middle, half = np.array([sum(u), sum(v)]) / 2, np.abs([u[1] - u[0], v[1] - v[0]]) / 2
        ring = _outline(roundness) * half
        self._prism(face, middle + ring, middle + ring * taper, n, color)

    def ring(
        self,
        face: np.ndarray,
        u: Span,
        v: Span,
        n: Span,
        wall: float,
        color: Color,
        roundness: float = 0.0,
        taper: float = 1.0,
    ) -> None:
        """The walls of a hollow prism."""
        middle, half = np.array([sum(u), sum(v)]) / 2, np.array([u[1] - u[0], v[1] - v[0]]) / 2
        outer, inner = (_outline(roundness) * np.maximum(half - x, 0.05 * half) for x in (0, wall))
        for i in range(len(outer)):
            piece = np.array([outer[i - 1], outer[i], inner[i], inner[i - 1]])
            self._prism(face, middle + piece, middle + piece * taper, n, color)

    def tube(
        self, face: np.ndarray, path: ArrayLike, width: float, depth: float, color: Color
    ) -> None:
        """Bars along a path of (u, n) pairs: `width` along v, and `depth` across the path."""
        roundness = self.pick(0.0, 1.0)
        for start, end in pairwise(np.asarray(path, float)):
            length = float(np.hypot(*(end - start)))
            du, dn = (end - start) / length
            along = rigid(np.array([[dn, 0, du], [0, 1, 0], [-du, 0, dn]]), np.insert(start, 1, 0))
            span = (0.0, length + 0.2 * depth)
            self.slab(face @ along, around(0, depth), around(0, width), span, color, roundness)

    def _prism(
        self, face: np.ndarray, low: np.ndarray, high: np.ndarray, n: Span, color: Color
    ) -> None:
        local = np.empty((2, len(low), 3))
        local[..., :2], local[..., 2] = (low, high), np.array(n)[:, None]
        mesh = Mesh(transform(face, local.reshape(-1, 3)), _triangles(len(low)))
        self._solids.append(Solid(mesh, color, self._link, self._part))

    @contextmanager
    def part(
        self,
        category: str,
        face: np.ndarray,
        motion: Motion = "fixed",
        axis: np.ndarray = N,
        pivot: Sequence[float] = (0, 0, 0),
        travel: float = 0.0,
    ) -> Iterator[None]:
        """What is drawn within is one part, and a part begun within rides on it."""
        outer = self._link, self._part
        joint = Joint(motion, axis, np.array(pivot, float)).moved(face)
        if motion != "fixed" and self._part < 0:
            self._link = len(self._links)
            self._links.append(Link(joint, travel))
        joint = self._links[self._link].joint if motion == "fixed" else joint
        self._parts.append((category, face[:3, :3], joint, self._part))
        self._part = len(self._parts) - 1
        yield
        self._link, self._part = outer

    def finish(self, category: str) -> Articulated:
        parts = []
        for index, (name, axes, joint, _) in enumerate(self._parts):
            own = np.concatenate([s.mesh.vertices for s in self._solids if s.part == index])
            parts.append(Part(name, Box.around(own, axes), joint))
        parents = tuple(part[-1] for part in self._parts)
        return Articulated(category, tuple(self._solids), tuple(self._links), tuple(parts), parents)
