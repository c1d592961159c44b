"""Cabinets, desks, fridges, safes, windows and room doors."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from leo_ros.sim.articulated import fittings
from leo_ros.sim.articulated.builder import FRONT, Builder, Span, U, V, around, shifted, top
from leo_ros.sim.articulated.fittings import Style


def carcass(b: Builder, u: Span, v: Span, depth: float, wall: float) -> None:
    """A case that is open at the front."""
    b.ring(FRONT, u, v, (-depth, 0), wall, b.body)
    b.slab(FRONT, u, v, (-depth, min(wall, 0.02) - depth), b.body)


def feet(b: Builder, width: float, depth: float, height: float, gauge: float) -> None:
    roundness, inset = b.pick(0.0, 1.0), gauge * b(0.5, 1.5)
    for u in (inset - width / 2, width / 2 - inset):
        for v in (inset, depth - inset):
            b.slab(top(0), around(u, gauge), around(v, gauge), (0, height), b.body, roundness)


def _split(b: Builder, span: Span, count: int) -> list[Span]:
    shares = np.ones(count) if b.chance(0.55) else b.rng.uniform(0.4, 1.4, count)
    if b.chance(0.5):
        shares = np.sort(shares)[::-1]
    edges = span[0] + np.r_[0, shares.cumsum()] / shares.sum() * (span[1] - span[0])
    return list(pairwise(edges.tolist()))


class _Fronts:
    """Divides a case into bays, and closes each."""

    def __init__(self, b: Builder, depth: float, wall: float, style: Style) -> None:
        self.b, self.depth, self.wall, self.style = b, depth, wall, style
        flush = b.chance(0.45)
        self.face = shifted(FRONT, 0, 0, -style.thickness * b.pick(1, 1, b(0.3, 1.3)) * flush)
        self.gap = b(0.001, 0.006) + (wall / 2 if flush or b.chance(0.2) else 0)
        self.body = (depth - style.thickness - wall) * b(0.7, 0.98)
        self.pulls = b.pick(1, 1, 1, 2)

    def _fit(self, span: Span) -> Span:
        gap = min(self.gap, 0.15 * (span[1] - span[0]))
        return span[0] + gap, span[1] - gap

    def shelf(self, u: Span, level: float, back: float = 0.0) -> None:
        self.b.slab(FRONT, u, around(level, self.wall), (-self.depth, -back), self.b.body)

    def divide(self, u: Span, v: Span, cuts: int) -> None:
        b, width, height = self.b, u[1] - u[0], v[1] - v[0]
        if cuts and width > 0.6 and b.chance(0.35 + 0.3 * (width > 1.1)):
            columns = _split(b, u, b.count(2, min(int(width / 0.3), 4)))
            state = b.rng.bit_generator.state
            mirrored = b.chance(0.5)
            for i, column in enumerate(columns):
                if i:
                    b.slab(FRONT, around(column[0], self.wall), v, (-self.depth, 0), b.body)
                if mirrored and i in (0, len(columns) - 1):
                    b.rng.bit_generator.state = state
                self.divide(column, v, cuts - 1)
        elif cuts and height > 0.55 and b.chance(0.5):
            level = b.pick(v[1] - b(0.12, 0.25), v[0] + height * b(0.25, 0.7))
            self.shelf(u, level)
            self.divide(u, (v[0], level), cuts - 1)
            self.divide(u, (level, v[1]), cuts - 1)
        else:
            self.close(u, v)

    def close(self, u: Span, v: Span) -> None:
        b, width, height = self.b, u[1] - u[0], v[1] - v[0]
        if b.chance(0.1):
            self._shelves(u, v, 0.0)
        elif height < b(0.18, 0.3) or (height < 1.4 and b.chance(0.45)):
            self.drawers(u, v)
        else:
            self._shelves(u, v, self.style.thickness * 2)
            if width > 0.5 and b.chance(0.14):
                sliding(b, self.face, self._fit(u), self._fit(v), self.style)
            elif width > 1.2 * height and b.chance(0.2):
                side = b.pick("top", "bottom")
                fittings.door(b, self.face, self._fit(u), self._fit(v), side, self.style)
            else:
                self.doors(u, v, width > b(0.45, 0.8))

    def doors(self, u: Span, v: Span, double: bool) -> None:
        (left, right), seam = self._fit(u), min(self.gap, 0.003)
        leaves = [((left, right), self.b.pick("left", "right"))]
        if double:
            middle = (left + right) / 2
            leaves = [((left, middle - seam), "left"), ((middle + seam, right), "right")]
        for span, side in leaves:
            fittings.door(self.b, self.face, span, self._fit(v), side, self.style)

    def drawers(self, u: Span, v: Span) -> None:
        b, height = self.b, v[1] - v[0]
        rails, pulls = b.chance(0.5), self.pulls if u[1] - u[0] > 0.5 else 1
        for i, row in enumerate(_split(b, v, int(np.clip(height / b(0.12, 0.3), 1, 7)))):
            if i and rails:
                self.shelf(u, row[0])
            fittings.drawer(
                b, self.face, self._fit(u), self._fit(row), self.body, self.style, pulls
            )

    def _shelves(self, u: Span, v: Span, back: float) -> None:
        count = self.b.count(1, int((v[1] - v[0]) / 0.3) + 1)
        for level in np.linspace(*v, count + 1)[1:-1]:
            self.shelf(u, level, back)


def sliding(b: Builder, face: np.ndarray, u: Span, v: Span, style: Style) -> None:
    """Two leaves, one behind the other."""
    half = (u[1] - u[0]) / 2
    leaves = [((u[0], u[0] + 1.03 * half), 1, "right"), ((u[1] - 1.03 * half, u[1]), -1, "left")]
    for layer, (span, way, side) in enumerate(leaves[:: b.pick(1, -1)]):
        at = shifted(face, 0, 0, -1.1 * style.thickness * layer)
        with b.part("hinge_door", at, "slide", way * U, travel=0.7 * half * (1 - layer)):
            fittings.front(b, at, span, v, style)
            upright = replace(style, upright=True)
            fittings.pull(b, shifted(at, 0, 0, style.thickness), span, v, side, upright)


def cabinet(b: Builder) -> None:
    width, height, depth, wall = b(0.3, 1.8), b(0.3, 2.0), b(0.28, 0.75), b(0.012, 0.035)
    if b.chance(0.15):  # A single bay, whose fittings are large beside it.
        width, height, depth = b(0.2, 0.6), b(0.12, 0.5), b(0.18, 0.5)
    width, height = min(width, 3.5 * height), min(height, 4 * width)
    base = b.pick(0.0, b(0.03, 0.1), b(0.03, 0.1), b(0.08, 0.3)) * (height > 0.3)
    u, v = around(0, width), (base, base + height)
    carcass(b, u, v, depth, wall)
    if base > 0.1 or (base and b.chance(0.4)):
        feet(b, width, depth, base, b(0.025, 0.06))
    elif base:
        b.slab(FRONT, u, (0, base), (-depth, b.pick(0, -0.05, 0.02)), b.body)
    if b.chance(0.5):
        lip, color = b(0.003, 0.04), b.pick(b.body, b.paint())
        wide = around(0, width + 2 * lip)
        b.slab(FRONT, wide, (v[1], v[1] + b(0.015, 0.05)), (-depth, lip + 0.01), color)
    inner = (u[0] + wall / 2, u[1] - wall / 2), (v[0] + wall / 2, v[1] - wall / 2)
    _Fronts(b, depth, wall, Style.draw(b, b(0.8, 1.3) * max(width, height, 1) ** 0.5)).divide(
        *inner, 2
    )


def desk(b: Builder) -> None:
    width, height, depth, wall = b(0.5, 1.8), b(0.5, 0.8), b(0.4, 0.8), b(0.015, 0.03)
    lip, thick = b(0.005, 0.08), b(0.02, 0.05)
    b.slab(top(height), around(0, width + 2 * lip), (-lip, depth + lip), (0, thick), b.body)
    fronts = _Fronts(b, depth, wall, Style.draw(b, b(0.9, 1.4)))
    left, right = around(0, width)
    stacks = b.pick((), (-1,), (1,), (-1, 1)) if width > 0.95 else ()
    wide, low = b(0.3, 0.42), b.pick(0.0, b(0.03, 0.35))
    for side in stacks:
        u = (left, left + wide) if side < 0 else (right - wide, right)
        left, right = (u[1], right) if side < 0 else (left, u[0])
        carcass(b, u, (low, height), depth, wall)
        fronts.divide(u, (low + wall / 2, height), b.count(0, 1))
    if low or len(stacks) < 2:
        feet(b, width, depth, height if not stacks or not low else low, b(0.03, 0.07))
    if len(stacks) == 1:
        end = around(right - wall if stacks[0] < 0 else left + wall, wall)
        b.slab(FRONT, end, (0, height), (-depth, 0), b.body)
    if not stacks or b.chance(0.5):
        apron = height - b(0.08, 0.18), height
        for u in _split(b, (left, right), b.count(1, int((right - left) / 0.4) + 1)):
            carcass(b, u, apron, depth, wall)
            fronts.drawers(u, apron)


def fridge(b: Builder) -> None:
    width, height, depth = b(0.5, 0.95), b(0.8, 1.9), b(0.5, 0.75)
    carcass(b, around(0, width), (0, height), depth, 0.04)
    style = replace(Style.draw(b, 1.5), thickness=b(0.04, 0.09), relief="flat", length=b(0.4, 0.9))
    style = replace(style, handle="bar") if style.handle == "knob" else style
    side, level = b.pick("left", "right"), height * b(0.3, 0.72)
    rows = [(0.04, height)] if b.chance(0.4) else [(0.04, level - 0.005), (level + 0.005, height)]
    for row in rows:
        b.slab(FRONT, around(0, width), around(sum(row) / 2, 0.01), (-depth, -0.05), b.body)
        leaves = [(around(0, width), side)]
        if width > 0.78:
            leaves = [((-width / 2, -0.003), "left"), ((0.003, width / 2), "right")]
        for span, hinge in leaves:
            fittings.door(b, FRONT, span, row, hinge, style)


def safe(b: Builder) -> None:
    width, depth, wall = b(0.3, 0.6), b(0.3, 0.55), b(0.02, 0.06)
    height, side = width * b(0.7, 1.5), b.pick("left", "right")
    carcass(b, around(0, width), (0, height), depth, wall)
    style = replace(Style.draw(b, 1.2), thickness=b(0.015, 0.05), relief="flat")
    sunk = b.chance(0.6)
    face, edge = shifted(FRONT, 0, 0, -0.9 * style.thickness * sunk), (wall + 0.002) * sunk
    u, v = around(0, width - 2 * edge), (edge, height - edge)
    way, surface = 1 if side == "left" else -1, shifted(face, 0, 0, style.thickness)
    with fittings.hinged(b, "hinge_door", face, u, v, side):
        fittings.front(b, face, u, v, style)
        if b.chance(0.7):
            fittings.pull(b, surface, u, v, side, style)
        else:
            at = shifted(surface, 0.25 * way * width, height / 2, 0, -np.pi / 2)
            fittings.lever(b, at, 0.25 * width)
        if b.chance(0.7):
            middle = around(-0.05 * way * width, width * b(0.18, 0.3))
            fittings.controls(b, surface, middle, around(height * b(0.45, 0.65), 0.3 * width))


def window(b: Builder) -> None:
    width, height, wall, depth = b(0.5, 1.6), b(0.5, 1.4), b(0.03, 0.08), b(0.08, 0.14)
    b.ring(FRONT, around(0, width), (0, height), (-depth, 0), wall, b.body)
    style = replace(Style.draw(b, 1.4), relief="glazed")
    face = shifted(FRONT, 0, 0, -style.thickness * b(1, 1.4))
    u, v = around(0, width - 2 * wall), (wall, height - wall)
    if b.chance(0.45):
        sliding(b, face, u, v, style)
    elif b.chance(0.55):
        fittings.front(b, shifted(face, 0, 0, -style.thickness), u, (height / 2, v[1]), style)
        with b.part("hinge_door", face, "slide", V, travel=0.35 * height):
            fittings.front(b, face, u, (wall, height / 2), style)
            surface = shifted(face, 0, 0, style.thickness)
            fittings.pull(b, surface, u, (wall, height / 2), "top", style)
    else:
        for span, side in (((u[0], -0.002), "left"), ((0.002, u[1]), "right")):
            fittings.door(b, face, span, v, side, style)


def room_door(b: Builder) -> None:
    width, height, wall, side = b(0.7, 1.0), b(1.9, 2.1), b(0.04, 0.1), b.pick("left", "right")
    b.ring(FRONT, around(0, width + 2 * wall), (-wall, height + wall), (-0.12, 0), wall, b.body)
    style = replace(Style.draw(b, 1.8), thickness=b(0.035, 0.055), height=0.5)
    face = shifted(FRONT, 0, 0, -style.thickness)
    u, v, way = around(0, width - 0.008), (0.005, height - 0.005), 1 if side == "left" else -1
    with fittings.hinged(b, "hinge_door", face, u, v, side):
        fittings.front(b, face, u, v, style)
        if b.chance(0.6):
            at = shifted(FRONT, way * (width / 2 - 0.07), b(0.9, 1.1), 0, np.pi * (way > 0))
            fittings.lever(b, at, b(0.11, 0.18))
        else:
            fittings.pull(b, FRONT, u, v, side, style)
