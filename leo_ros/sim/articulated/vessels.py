"""Things with lids: boxes, bins, pots, buckets, bottles and toilets."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leo_ros.sim.articulated import fittings
from leo_ros.sim.articulated.builder import FRONT, Builder, N, Span, U, around, shifted, top
from leo_ros.sim.articulated.fittings import Style


def _hollow(
    b: Builder, u: Span, v: Span, height: float, wall: float, roundness: float, foot: float = 1.0
) -> None:
    """An open vessel whose rim is `u` by `v`, and whose base is `foot` times as wide."""
    base = [around(sum(x) / 2, (x[1] - x[0]) * foot) for x in (u, v)]
    b.ring(top(0), base[0], base[1], (0, height), wall, b.body, roundness, 1 / foot)
    b.slab(top(0), base[0], base[1], (0, wall), b.body, roundness)


def _lid(b: Builder, face: np.ndarray, u: Span, v: Span, rise: float, roundness: float) -> None:
    """Flat, domed or with a skirt; some have a handle in the middle."""
    width, shape = u[1] - u[0], b.pick("flat", "domed", "skirted")
    if shape == "skirted":
        b.ring(face, u, v, (0, rise), 0.015 * width, b.panel, roundness)
        b.slab(face, u, v, (0.8 * rise, rise), b.panel, roundness)
    else:
        b.slab(face, u, v, (0, rise), b.panel, roundness, b(0.5, 0.9) if shape == "domed" else 1)
    if b.chance(0.2 + 0.4 * roundness):
        style = Style.draw(b, (width / 0.3) ** 0.5)
        fittings.handle(b, shifted(face, sum(u) / 2, sum(v) / 2, rise), style, width * b(0.2, 0.45))


def box(b: Builder) -> None:
    width = b(0.15, 0.9)
    depth, height = width * b(0.45, 1.2), width * b(0.2, 0.9)
    u, v, face = around(0, width), (0.0, depth), top(height)
    kind = b.pick("flaps", "flaps", "chest", "chest", "chest", "cover")
    wall = width * (b(0.006, 0.02) if kind == "flaps" else b(0.012, 0.05))
    _hollow(b, u, v, height, wall, 0.0)
    if kind == "flaps":
        long, short = (0.5 * depth - 0.001) * b.pick(1, b(0.6, 1)), min(depth, width) * b(0.3, 0.49)
        flaps = [(u, (0, long), "bottom", wall), (u, (depth - long, depth), "top", wall)]
        if b.chance(0.7):
            flaps += [((u[0], u[0] + short), v, "left", 0), ((u[1] - short, u[1]), v, "right", 0)]
        for across, along, side, level in flaps:
            at = shifted(face, 0, 0, level)
            with fittings.hinged(b, "hinge_lid", at, across, along, side, 3.7):
                b.slab(at, across, along, (0, wall), b.body)
        return
    rise, lip = width * b(0.02, 0.2), width * b.pick(0, b(0.005, 0.03))
    u, v = around(0, width + 2 * lip), (-lip, depth + lip)
    if kind == "cover":
        with b.part("slider_lid", face, "slide", N, travel=0.3 * width):
            _lid(b, face, u, v, rise, 0.0)
        return
    with fittings.hinged(b, "hinge_lid", face, u, v, "top", 2.1):
        _lid(b, face, u, v, rise, 0.0)
    if b.chance(0.25):
        style = replace(Style.draw(b), handle=b.pick("loop", "bow"))
        fittings.handle(b, shifted(FRONT, 0, 0.6 * height), style, width * b(0.2, 0.4))


def _bail(b: Builder, width: float, height: float) -> None:
    """A carrying handle over the rim, standing up or leaning back."""
    gauge, rise, lean = width * b(0.02, 0.06), width * b(0.4, 0.7), b.pick(0.0, b(0, 1.4))
    c, s = np.cos(lean), np.sin(lean)
    plane = shifted(FRONT, 0, height, -width / 2)
    plane[:3, :3] = plane[:3, :3] @ np.array([[1, 0, 0], [0, c, s], [0, -s, c]])
    edgewise = plane.copy()
    edgewise[:3, :3] = plane[:3, :3] @ np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
    angles = np.linspace(0, np.pi, 9)
    path = np.c_[-(width + gauge) / 2 * np.cos(angles), rise * np.sin(angles) ** b(0.4, 1)]
    with b.part("hinge_handle", plane, "hinge", U):
        b.tube(edgewise, path, gauge * b(1, 2), gauge, b.trim)


def bin(b: Builder) -> None:
    width, roundness = b(0.22, 0.6), b.pick(0.0, 0.3, 1.0, 1.0)
    depth, height = width * (1 if roundness == 1 else b(0.6, 1.3)), width * b(1, 2.2)
    u, v, face = around(0, width), (0, depth), top(height)
    _hollow(b, u, v, height, b(0.004, 0.012), roundness, b.pick(1, b(0.75, 1)))
    lip, rise = width * b(0.005, 0.04), width * b(0.03, 0.2)
    wide, deep = around(0, width + 2 * lip), (-lip, depth + lip)
    kind = b.pick("hinged", "hinged", "hinged", "loose", "inset")
    if kind == "loose":
        with b.part("slider_lid", face, "slide", N, travel=0.3 * width):
            _lid(b, face, wide, deep, rise, roundness)
        return
    if kind == "inset":
        border = width * b(0.08, 0.16)
        b.ring(face, wide, deep, (-0.03, 0.01), border + lip - 0.003, b.trim, roundness)
        wide, deep, rise = around(0, width - 2 * border), (border, depth - border), 0.012
    with fittings.hinged(b, "hinge_lid", face, wide, deep, "top", 1.8):
        _lid(b, face, wide, deep, rise, roundness)
    if b.chance(0.35):
        b.slab(top(0.015), around(0, 0.3 * width), (-0.05, 0.06), (0, 0.012), b.trim)


def pot(b: Builder) -> None:
    width = b(0.14, 0.4)
    height, u, v = width * b(0.35, 1.1), around(0, width), (0, width)
    _hollow(b, u, v, height, 0.005, 1.0, b(0.75, 1.1))
    if b.chance(0.45):
        _bail(b, width, height)
    if b.chance(0.75):
        with b.part("slider_lid", top(height), "slide", N, travel=0.2 * width):
            _lid(b, top(height), u, v, width * b(0.04, 0.16), 1.0)


def bottle(b: Builder) -> None:
    width = b(0.05, 0.12)
    height, neck = width * b(0.8, 2.5), b(0.3, 0.9)
    u, cap = around(0, width), around(0, 1.1 * neck * width)
    b.slab(top(0), u, u, (0, height), b.body, b.pick(1.0, 1.0, 0.4))
    b.slab(top(height), u, u, (0, width * (1 - neck)), b.body, 1.0, neck)
    face = top(height + width * (1 - neck))
    with b.part("slider_lid", face, "slide", N):
        b.slab(face, cap, cap, (0, width * b(0.15, 0.4)), b.trim, 1.0)


def toilet(b: Builder) -> None:
    width, length, height, roundness = b(0.34, 0.42), b(0.42, 0.55), b(0.36, 0.44), b(0.5, 1.0)
    roundness = round(roundness, 1)
    u, v, tank = around(0, width), (0, length), b(0.14, 0.24)
    waist = b.pick(0.02, b(0.1, 0.22))
    foot, deep = around(0, width * b(0.5, 0.75)), (length * b(0.1, 0.3), length + 0.7 * tank)
    b.slab(top(0), foot, deep, (0, 0.7 * height), b.body, 0.5)
    low = [around(sum(x) / 2, 0.62 * (x[1] - x[0])) for x in (u, v)]
    b.ring(top(waist), low[0], low[1], (0, height - waist), 0.035, b.body, roundness, 1 / 0.62)
    b.slab(top(height), around(0, 0.8 * width), (0.9 * length, length + tank), (-0.12, 0), b.body)
    seat = b.pick(0.0, b(0.012, 0.03))
    if seat:
        b.ring(top(height), u, v, (0, seat), 0.06, b.panel, roundness)
    face = top(height + seat + 0.002)
    with fittings.hinged(b, "hinge_lid", face, u, v, "top", b(1.45, 1.65)):
        b.slab(face, u, v, (0, b(0.012, 0.04)), b.panel, roundness, b(0.85, 1))
    if b.chance(0.12):
        return
    wide, level, corners = width * b(0.9, 1.3), height + b(0.25, 0.45), b.pick(0.0, 0.2, 0.4)
    back = length + 0.05, length + 0.05 + tank
    b.slab(top(0), around(0, wide), back, (height - 0.05, level), b.body, corners)
    rise, pressed = b(0.015, 0.05), b.chance(0.65)
    at = shifted(top(level + rise), 0, sum(back) / 2)
    with b.part("slider_lid", top(level), "slide", N):
        lip = b(0.003, 0.015)
        spans = around(0, wide + 2 * lip), (back[0] - lip, back[1] + lip)
        b.slab(top(level), *spans, (0, rise), b.body, corners)
        if pressed:
            side = b(0.03, 0.07)
            size = side * b.pick(1, 1, b(1, 2)), side
            fittings.button(b, at, size, b(0.004, 0.018), b.trim, b.pick(1.0, 1.0, 0.0))
    if not pressed:
        fittings.lever(b, shifted(FRONT, -0.38 * wide, level - 0.06, -back[0]), b(0.06, 0.1))
