"""Microwaves, ovens, dishwashers, washing machines, laptops, taps and control boxes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leo_ros.sim.articulated import fittings
from leo_ros.sim.articulated.builder import FRONT, Builder, around, shifted, top
from leo_ros.sim.articulated.fittings import Style
from leo_ros.sim.articulated.storage import carcass, feet


def _style(b: Builder, scale: float, thickness: float) -> Style:
    handle = b.pick("bar", "bar", "loop", "loop", "bow", "tab", "none")
    style = replace(Style.draw(b, scale), handle=handle, thickness=thickness, length=b(0.45, 0.95))
    return replace(style, upright=True, height=0.5, relief=b.pick("flat", "flat", "framed"))


def _window(b: Builder, face: np.ndarray, u: tuple[float, float], v: tuple[float, float]) -> None:
    wide, high = (around(sum(x) / 2, (x[1] - x[0]) * b(0.55, 0.8)) for x in (u, v))
    b.slab(face, wide, high, (-0.002, 0.0006), b.dark, b.pick(0.0, 0.0, 0.25))


def microwave(b: Builder) -> None:
    width = b(0.42, 0.75)
    height, depth, base = width * b(0.48, 0.75), width * b(0.55, 0.9), b.pick(0.0, b(0.006, 0.025))
    u, v = around(0, width), (base, base + height)
    carcass(b, u, v, depth, b(0.015, 0.04))
    if base:
        feet(b, width, depth, base, 0.03)
    style, split = _style(b, 1, b(0.012, 0.05)), u[1] - width * b(0.16, 0.32)
    surface, side, leaf = shifted(FRONT, 0, 0, style.thickness), "left", (u[0], split - 0.002)
    if b.chance(0.15):
        level = v[1] - height * b(0.15, 0.25)
        side, leaf, v, panel = "bottom", u, (v[0], level - 0.002), (u, (level, v[1]))
    else:
        panel = (split, u[1]), v
    b.slab(FRONT, *panel, (-depth, style.thickness), b.pick(b.body, b.panel, b.dark))
    if b.chance(0.75):
        inner = (around(sum(x) / 2, 0.85 * (x[1] - x[0])) for x in panel)
        fittings.controls(b, surface, *inner)
    with fittings.hinged(b, "hinge_door", FRONT, leaf, v, side, 1.57):
        fittings.front(b, FRONT, leaf, v, style)
        _window(b, surface, leaf, v)
        fittings.pull(b, surface, leaf, v, side, replace(style, inset=min(style.inset, 0.05)))


def _front_loader(b: Builder, glazed: bool) -> None:
    width = b(0.45, 0.9 if glazed else 0.65)
    height, depth, u = b(0.55, 0.95), b(0.5, 0.68), around(0, width)
    carcass(b, u, (0, height), depth, b(0.015, 0.04))
    style = _style(b, 1.4, b(0.02, 0.065))
    surface = shifted(FRONT, 0, 0, style.thickness)
    low, high = b.pick(0.0, b(0.04, 0.13), b(0.04, 0.13)), height - b(0.07, 0.16)
    on_door = not glazed and b.chance(0.55)
    strip = around(0, width * b(0.6, 0.92)), (high + 0.01, height - 0.01)
    if glazed and b.chance(0.3):
        low = b(0.14, 0.22)
        fittings.drawer(b, FRONT, u, (0.02, low - 0.004), 0.8 * depth, style)
    elif low:
        b.slab(FRONT, u, (0, low - 0.004), (-0.1, b.pick(0, style.thickness)), b.body)
    if not on_door:
        b.slab(FRONT, u, (high + 0.003, height), (-depth, style.thickness), b.pick(b.body, b.dark))
        fittings.controls(b, surface, *strip)
    if b.chance(0.4):
        b.slab(top(height), around(0, width + 0.01), (-0.03, depth), (0, b(0.015, 0.04)), b.body)
    elif glazed and b.chance(0.6):
        for i, j in np.ndindex(2, 2):
            spans = around((i - 0.5) * 0.5 * width, 0.17), around((j + 0.5) * depth / 2, 0.17)
            b.slab(top(height), *spans, (0, 0.012), b.dark, 1.0)
    for level in np.linspace(low, high, b.count(2, 4))[1:-1]:
        b.ring(top(level), around(0, width - 0.08), (0.04, depth - 0.04), (0, 0.06), 0.008, b.trim)
    v = low, height if on_door else high
    with fittings.hinged(b, "hinge_door", FRONT, u, v, "bottom", 1.57):
        fittings.front(b, FRONT, u, v, style)
        if glazed:
            _window(b, surface, u, (low, high - 0.05))
        if crowded := on_door and b.chance(0.5):
            fittings.controls(b, surface, *strip)
        fittings.pull(b, surface, u, (low, high) if crowded else v, "bottom", style)


def oven(b: Builder) -> None:
    _front_loader(b, glazed=True)


def dishwasher(b: Builder) -> None:
    _front_loader(b, glazed=False)


def washing_machine(b: Builder) -> None:
    width, height, depth = b(0.55, 0.7), b(0.78, 1.0), b(0.45, 0.7)
    u, strip = around(0, width), (height - b(0.09, 0.16), height - 0.015)
    if b.chance(0.15):
        b.ring(top(0), u, (0, depth), (0, height), 0.05, b.body)
        b.slab(top(height), u, (0.8 * depth, depth), (0, 0.14), b.body)
        back = shifted(FRONT, 0, 0, -0.8 * depth)
        fittings.controls(b, back, around(0, 0.9 * width), (height + 0.03, height + 0.13))
        lid = around(0, width * b(0.75, 1)), (0.0, 0.79 * depth)
        with fittings.hinged(b, "hinge_lid", top(height), *lid, "top", 1.5):
            b.slab(top(height), *lid, (0, b(0.015, 0.04)), b.panel, b.pick(0.0, 0.2))
        return
    carcass(b, u, (0, height), depth, 0.03)
    wide, level = width * b(0.55, 0.85), height * b(0.42, 0.52)
    across, up = around(0, wide), around(level, wide)
    b.ring(FRONT, u, around(level, width), (-0.02, 0), (width - 0.75 * wide) / 2, b.body)
    for span in ((0, level - width / 2), (level + width / 2, height)):
        b.slab(FRONT, u, span, (-0.02, 0), b.body)
    b.ring(FRONT, across, up, (-0.8 * depth, 0), 0.2 * wide, b.body, 1.0)
    fittings.controls(b, FRONT, around(b(-0.02, 0.06), width * b(0.55, 0.85)), strip)
    thick, side, roundness = b(0.025, 0.08), b.pick("left", "left", "right"), b.pick(1.0, 1.0, 0.5)
    with fittings.hinged(b, "hinge_door", FRONT, across, up, side):
        b.ring(FRONT, across, up, (0, thick), wide * b(0.1, 0.2), b.trim, roundness, b(0.85, 1))
        glass = around(0, 0.8 * wide), around(level, 0.8 * wide)
        b.slab(FRONT, *glass, (0, thick * b(0.4, 1.3)), b.dark, roundness, b(0.6, 1))


def laptop(b: Builder) -> None:
    width = b(0.26, 0.42)
    depth, thick, screen = width * b(0.62, 0.8), b(0.008, 0.025), b(0.005, 0.016)
    u, v, roundness = around(0, width), (0, depth), b.pick(0.0, 0.1)
    b.slab(top(0), u, v, (0, thick), b.body, roundness)
    face = top(thick)
    for row in np.arange(0.45, 0.9, 0.09) * depth:
        b.slab(face, around(0, 0.88 * width), (row, row + 0.075 * depth), (0, 0.001), b.dark)
    b.slab(face, around(0, 0.3 * width), (0.06 * depth, 0.36 * depth), (0, 0.0003), b.trim)
    with fittings.hinged(b, "hinge_lid", face, u, v, "top", 2.3):
        b.slab(face, u, v, (0.002, 0.002 + screen), b.body, roundness)
        picture = around(0, 0.92 * width), around(depth / 2, 0.86 * depth)
        b.slab(face, *picture, (0.0015, 0.003), b.pick(b.dark, b.paint()))


def device(b: Builder) -> None:
    """A coffee machine, toaster, radio or switch box: a case with controls on a face or two."""
    width, height, depth = b(0.08, 0.45), b(0.06, 0.45), b(0.06, 0.4)
    width, height, depth = np.maximum([width, height, depth], max(width, height, depth) / 4)
    u, low = around(0, width), height * b.pick(0, 0, b(0.4, 0.65))
    b.slab(top(low), u, (0, depth), (0, height - low), b.body, b.pick(0.0, 0.0, 0.15))
    if low:
        b.slab(top(0), u, (depth * b(0.4, 0.6), depth), (0, low), b.body)
        b.slab(top(0), u, (0, depth), (0, 0.08 * height), b.dark)
    faces = [(FRONT, (low, height)), (top(height), (0, depth))]
    for face, v in b.pick(faces[:1], faces[:1], faces[1:], faces):
        high = v[1] - v[0]
        at, small = shifted(face, 0, sum(v) / 2), min(width, high)
        if b.chance(0.55):
            band = around(b(-0.15, 0.15) * high, high * b(0.2, 0.6))
            fittings.controls(b, at, around(0, width * b(0.5, 0.9)), band)
        elif b.chance(0.45):
            side, color = small * b(0.25, 0.75), b.paint()
            b.slab(at, around(0, 1.2 * side), around(0, 1.2 * side), (0, b(0.001, 0.01)), b.trim, 1)
            fittings.button(b, at, (side, side), side * b(0.15, 0.7), color, b.pick(1.0, 1.0, 0.0))
        elif b.chance(0.55):
            side = small * b(0.3, 0.8)
            fittings.knob(b, at, side, side * b(0.3, 0.8), b.paint())
        else:
            fittings.lever(b, shifted(at, 0, 0, 0, b.count(0, 3) * np.pi / 2), small * b(0.4, 1.3))


def tap(b: Builder) -> None:
    gauge, height, reach = b(0.025, 0.06), b(0.08, 0.25), b(0.1, 0.22)
    b.slab(top(0), around(0, gauge), around(0, gauge), (0, height), b.body, b.pick(0.0, 1.0, 1.0))
    b.slab(top(0), around(0, 1.8 * gauge), around(0, 1.8 * gauge), (0, 0.01), b.body, 1.0)
    forward = shifted(top(0), 0, 0, 0, -np.pi / 2)
    level = height * b(0.5, 0.8)
    path = [(0, level), (reach, level + b(-0.01, 0.03)), (reach + 0.005, level - 0.03)]
    b.tube(forward, path, 0.7 * gauge, 0.6 * gauge, b.body)
    if b.chance(0.7):
        fittings.lever(b, shifted(forward, 0, 0, height, b.count(0, 3) * np.pi / 2), b(0.07, 0.18))
    else:
        b.slab(top(0), around(0, 0.24), around(0, 1.3 * gauge), (0, 0.025), b.body, 0.3)
        for u in (-0.09, 0.09):
            fittings.knob(b, shifted(top(0.025), u, 0), 1.1 * gauge, 0.04, b.trim)
