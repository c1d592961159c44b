"""Handles, knobs, buttons and levers, and the doors, drawers and lids that carry them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from leo_ros.sim.articulated.builder import Builder, N, Span, U, V, around, shifted
from leo_ros.sim.tabletop import Color


@dataclass(frozen=True)
class Style:
    """What all the fronts of one piece have in common."""

    handle: str
    length: float
    """Of a handle, as a share of the edge that it lies along."""
    gauge: float
    reach: float
    inset: float
    """From a door's free edge to its handle."""
    height: float
    """Of a handle on its front, from 0 to 1."""
    upright: bool
    thickness: float
    relief: str

    @classmethod
    def draw(cls, b: Builder, scale: float = 1.0) -> Style:
        handles = (*["bar", "bar", "loop", "loop", "bow", "knob", "knob"] * 2, "tab", "cup")
        chunky = b(1.3, 2) if b.chance(0.15) else 1
        return cls(
            "none" if b.chance(0.1) else b.pick(*handles),
            b(0.15, 0.9),
            b(0.008, 0.03) * scale * chunky**0.5,
            b(0.022, 0.07) * scale * chunky,
            b(0.025, 0.09) * scale,
            b.pick(0.5, 0.5, b(0.5, 0.85), b(0.15, 0.9)),
            b.chance(0.82),
            b(0.01, 0.035) * scale * chunky,
            b.pick("flat", "flat", "flat", "flat", "framed", "raised", "glazed", "slatted"),
        )


def handle(b: Builder, face: np.ndarray, style: Style, length: float) -> None:
    """At the face's origin, lying along u."""
    gauge, reach, half = style.gauge, max(style.reach, 1.6 * style.gauge), length / 2
    if style.handle == "none":
        return
    if style.handle == "knob":
        wide, roundness = around(0, min(1.2 * gauge + 0.012, length)), float(style.upright)
        with b.part("round_fixed_handle", face):
            stem = around(0, (0.35 + 0.6 * style.length) * (wide[1] - wide[0]))
            b.slab(face, stem, stem, (0, 0.4 * reach), b.trim, roundness)
            b.slab(face, wide, wide, (0.4 * reach, 0.8 * reach), b.trim, roundness, 0.8)
        return
    gauge = min(gauge, length / 4)
    out = reach - gauge / 2
    with b.part("line_fixed_handle", face):
        if style.handle == "bar":
            b.tube(face, [(-half, out), (half, out)], gauge, gauge, b.trim)
            for u in (-0.75 * half, 0.75 * half):
                b.tube(face, [(u, 0), (u, out)], 0.8 * gauge, 0.8 * gauge, b.trim)
        elif style.handle == "loop":
            path = [(-half, 0), (-half, out), (half, out), (half, 0)]
            b.tube(face, path, gauge, 0.7 * gauge, b.trim)
        elif style.handle == "bow":
            angles = np.linspace(0, np.pi, 7)
            arc = np.c_[-half * np.cos(angles), out * np.sin(angles)]
            b.tube(face, arc, gauge, 0.6 * gauge, b.trim)
        elif style.handle == "tab":
            b.slab(face, (-half, half), around(0, gauge), (0, 0.6 * reach), b.trim)
        else:
            b.slab(face, (-half, half), around(0, 2 * gauge), (0, 0.5 * reach), b.trim, 0.5, 0.7)


def knob(b: Builder, face: np.ndarray, width: float, height: float, color: Color) -> None:
    wide, ridged = around(0, width), width * 1000 % 1 < 0.4
    with b.part("hinge_knob", face, "hinge", N, travel=0.0):
        b.slab(face, wide, wide, (0, height * (0.5 if ridged else 1)), color, 1.0, 0.9)
        if ridged:
            b.slab(face, around(0, 0.22 * width), wide, (0, height), color)


def button(
    b: Builder, face: np.ndarray, size: Span, height: float, color: Color, roundness: float
) -> None:
    with b.part("slider_button", face, "slide", -N):
        b.slab(face, around(0, size[0]), around(0, size[1]), (0, height), color, roundness)


def lever(b: Builder, face: np.ndarray, length: float) -> None:
    """Turns about the face's origin, and points along u."""
    gauge, out = length * b(0.1, 0.25), length * b(0.15, 0.5)
    with b.part("hinge_handle", face, "hinge", N):
        hub = around(0, gauge * b(1, 2))
        b.slab(face, hub, hub, (0, out + gauge / 2), b.trim, 1.0)
        b.tube(face, [(0, out), (length, out)], gauge, gauge * b(0.5, 1), b.trim)


def controls(b: Builder, face: np.ndarray, u: Span, v: Span) -> None:
    """Fills a rectangle with knobs, blocks of buttons and displays, along its longer side."""
    if u[1] - u[0] < v[1] - v[0]:
        face, u, v = shifted(face, 0, 0, 0, np.pi / 2), v, (-u[1], -u[0])
    length, breadth = u[1] - u[0], v[1] - v[0]
    cells = int(np.clip(length / breadth * b(0.7, 1.3), 1, 7))
    pitch, color = min(length / cells, breadth), b.pick(b.trim, b.trim, b.paint())
    width, alike = pitch * b(0.4, 0.8), b.chance(0.3)
    height, kind = width * b(0.3, 0.9), b.pick("knob", "knob", "button")
    for cell in range(cells):
        at = shifted(face, u[0] + (cell + 0.5) * length / cells, sum(v) / 2)
        if not alike:
            kind = b.pick("knob", "knob", "button", "keys", "keys", "display", "")
        if kind == "knob":
            knob(b, at, width, height, color)
        elif kind == "button":
            side = width if alike else width * b(0.5, 1)
            button(b, at, (side, side), 0.3 * height, color, float(width * 1000 % 1 < 0.6))
        elif kind == "keys":
            rows, columns, roundness = b.count(1, 3), b.count(1, 3), b.pick(0.0, 0.0, 1.0)
            step, fill, rise = pitch * 0.9 / max(rows, columns, 2), b(0.55, 0.8), b(0.1, 0.4)
            size = step * fill, step * fill * b.pick(1, 1, b(0.5, 1))
            for i, j in np.ndindex(columns, rows):
                key = shifted(at, (i - columns / 2 + 0.5) * step, (j - rows / 2 + 0.5) * step)
                button(b, key, size, rise * size[0], color, roundness)
        elif kind == "display":
            wide, high = around(0, 0.9 * length / cells), around(0, breadth * b(0.4, 0.8))
            b.slab(at, wide, high, (0, 0.0006), b.dark)


def front(b: Builder, face: np.ndarray, u: Span, v: Span, style: Style, glass: bool = True) -> None:
    """The visible board of a door or drawer, from n = 0 to the style's thickness."""
    thick, color = style.thickness, b.shade(b.panel, 0.03)
    border = min(u[1] - u[0], v[1] - v[0], 0.4) * (0.08 + 0.15 * style.length)
    inner_u, inner_v = (u[0] + border, u[1] - border), (v[0] + border, v[1] - border)
    if style.relief in ("framed", "glazed"):
        b.ring(face, u, v, (0, thick), border, color)
        pane = b.dark if glass and style.relief == "glazed" else b.shade(color, 0.1)
        b.slab(face, inner_u, inner_v, (0.2 * thick, 0.6 * thick), pane)
    elif style.relief == "flat":
        b.slab(face, u, v, (0, thick), color)
    else:
        b.slab(face, u, v, (0, 0.75 * thick), color)
        slats = 1 if style.relief == "raised" else max(int((v[1] - v[0]) / 0.09), 1)
        step = (inner_v[1] - inner_v[0]) / slats
        for low in inner_v[0] + step * np.arange(slats):
            b.slab(face, inner_u, (low, low + 0.85 * step), (0, thick), color, 0, 0.95)


@contextmanager
def hinged(
    b: Builder, category: str, face: np.ndarray, u: Span, v: Span, side: str, travel: float = 1.9
) -> Iterator[None]:
    """A part that swings out of the face, about one side of the rectangle."""
    axis, pivot = {
        "left": (-V, (u[0], sum(v) / 2, 0)),
        "right": (V, (u[1], sum(v) / 2, 0)),
        "bottom": (U, (sum(u) / 2, v[0], 0)),
        "top": (-U, (sum(u) / 2, v[1], 0)),
    }[side]
    with b.part(category, face, "hinge", axis, pivot, travel):
        yield


def pull(b: Builder, face: np.ndarray, u: Span, v: Span, side: str, style: Style) -> None:
    """A handle on a door's surface, near the edge across from `side`."""
    width, height = u[1] - u[0], v[1] - v[0]
    if side in ("top", "bottom"):
        inset = min(style.inset, 0.3 * height)
        at = shifted(face, sum(u) / 2, v[0] + inset if side == "top" else v[1] - inset)
        handle(b, at, style, max(style.length, 0.25) * width)
        return
    upright = style.upright or style.handle == "knob"
    length = max(style.length * (min(height, 0.3 + 0.4 * height) if upright else 0.8 * width), 0.05)
    inset = min(style.inset, 0.25 * width) + (0 if upright else length / 2)
    room = max(height - (length if upright else 0) - 2 * style.inset, 0)
    level = sum(v) / 2 + (style.height - 0.5) * room
    across = u[1] - inset if side == "left" else u[0] + inset
    handle(b, shifted(face, across, level, 0, upright * np.pi / 2), style, length)


def door(b: Builder, face: np.ndarray, u: Span, v: Span, side: str, style: Style) -> None:
    with hinged(b, "hinge_door", face, u, v, side, 1.57 if side in ("top", "bottom") else 1.9):
        front(b, face, u, v, style)
        pull(b, shifted(face, 0, 0, style.thickness), u, v, side, style)


def drawer(
    b: Builder, face: np.ndarray, u: Span, v: Span, depth: float, style: Style, pulls: int = 1
) -> None:
    width, height, wall = u[1] - u[0], v[1] - v[0], 0.008
    side, low, high = min(0.025, 0.1 * width), v[0] + 0.1 * height, v[1] - 0.2 * height
    left, right = u[0] + side, u[1] - side
    with b.part("slider_drawer", face, "slide", N, travel=0.8 * depth):
        front(b, face, u, v, style, glass=False)
        b.slab(face, (left, right), (low, low + wall), (-depth, 0), b.panel)
        b.slab(face, (left, right), (low, high), (-depth, wall - depth), b.panel)
        for span in ((left, left + wall), (right - wall, right)):
            b.slab(face, span, (low, high), (-depth, 0), b.panel)
        level = sum(v) / 2 + max(style.height - 0.5, 0) * max(height - 0.04, 0)
        for share in (0.5,) if pulls == 1 else (0.22, 0.78):
            at = shifted(face, u[0] + share * width, level, style.thickness)
            handle(b, at, style, max(style.length * width * 0.9 / pulls**1.4, 0.05))
