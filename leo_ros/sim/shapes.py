"""Procedural meshes. Each fills an upright box of a given size, centred on the origin."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leo_ros.errors import InputError

WALL = 0.003
"""Thickness of a vessel's wall, in metres."""
MUG_BODY = 0.72
"""The share of a mug's length that is not handle."""
_SECTORS = 40


class Mesh(NamedTuple):
    vertices: np.ndarray
    triangles: np.ndarray


def joined(*meshes: Mesh) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.triangles + starts[i] for i, mesh in enumerate(meshes)]),
    )


def _sheet(grid: np.ndarray) -> Mesh:
    """Triangulate a (rows, columns, 3) grid of points."""
    index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return Mesh(grid.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def _lathe(profile: ArrayLike, angles: np.ndarray | None = None) -> Mesh:
    """Revolve (radius, height) pairs about z."""
    radius, height = np.asarray(profile, float).T[..., None]
    if angles is None:
        angles = np.linspace(0, 2 * np.pi, _SECTORS + 1)
    parts = np.broadcast_arrays(radius * np.cos(angles), radius * np.sin(angles), height)
    return _sheet(np.stack(parts, axis=-1))


def _prism(size: np.ndarray, profile: list[tuple[float, float]]) -> Mesh:
    """Sweep (inset from the side, height) pairs round a rectangle. Insets stop at its middle."""
    corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1], [1, 1]])
    rings = [np.c_[corners * np.maximum(size[:2] / 2 - inset, 0), [z] * 5] for inset, z in profile]
    return _sheet(np.array(rings))


def _box(size: np.ndarray) -> Mesh:
    return _prism(size, [(np.inf, 0), (0, 0), (0, size[2]), (np.inf, size[2])])


def _tray(size: np.ndarray) -> Mesh:
    top = size[2]
    return _prism(size, [(np.inf, 0), (0, 0), (0, top), (WALL, top), (WALL, WALL), (np.inf, WALL)])


def _square(size: np.ndarray) -> Mesh:
    line = 0.06 * size[0]
    return _prism(size, [(0, 0), (0, size[2]), (line, size[2]), (line, 0)])


def _vessel(outside: np.ndarray) -> Mesh:
    """An open vessel whose outer wall follows (radius, height) pairs from the foot to the rim."""
    inside = np.c_[outside[:, 0] - WALL, np.maximum(outside[:, 1], WALL)][::-1]
    return _lathe([(0, 0), *outside, *inside, (0, WALL)])


def _bowl(size: np.ndarray) -> Mesh:
    turn = np.linspace(0, 1.25, 9)
    out, up = np.sin(turn), 1 - np.cos(turn)
    return _vessel(np.c_[(0.45 + 0.55 * out / out[-1]) * size[0] / 2, up / up[-1] * size[2]])


def _cup(size: np.ndarray, foot: float = 0.75) -> Mesh:
    return _vessel(np.array([(foot * size[1] / 2, 0), (size[1] / 2, size[2])]))


def _mug(size: np.ndarray) -> Mesh:
    radius, tube = size[1] / 2, 0.005
    reach = size[0] - size[1] - tube
    turn = np.linspace(0, 2 * np.pi, 11)
    arc = np.linspace(-np.pi / 2, np.pi / 2, 13)
    ring = _lathe(np.c_[reach + tube * np.cos(turn), tube * np.sin(turn)], arc)
    offset = (radius - WALL / 2, 0, size[2] / 2)
    mug = joined(_cup(size, 1.0), Mesh(ring.vertices[:, [0, 2, 1]] + offset, ring.triangles))
    return Mesh(mug.vertices - ((size[0] - size[1]) / 2, 0, 0), mug.triangles)


def _solid(*profile: tuple[float, float]) -> Callable[[np.ndarray], Mesh]:
    """A solid of revolution, from (radius, height) pairs given as shares of its own."""
    return lambda size: _lathe(np.array([(0, 0), *profile, (0, 1)]) * (size[0] / 2, size[2]))


_SHAPES: dict[str, Callable[[np.ndarray], Mesh]] = {
    "ball": _solid(*((np.sin(a), (1 - np.cos(a)) / 2) for a in np.linspace(0, np.pi, 21)[1:-1])),
    "block": _box,
    "bottle": _solid((1, 0), (1, 0.6), (0.85, 0.69), (0.5, 0.78), (0.38, 0.84), (0.38, 1)),
    "bowl": _bowl,
    "box": _box,
    "can": _solid((1, 0), (1, 1)),
    "cup": _cup,
    "mug": _mug,
    "plate": lambda size: _cup(size, 0.62),
    "square": _square,
    "tray": _tray,
}


def make_mesh(category: str, size: ArrayLike) -> Mesh:
    """The mesh of a `category` of thing with edges `size` (x, y, z)."""
    if category not in _SHAPES:
        raise InputError(f"unknown shape {category!r}; choose from {', '.join(_SHAPES)}")
    edges = np.asarray(size, float)
    mesh = _SHAPES[category](edges)
    return Mesh(mesh.vertices - (0, 0, edges[2] / 2), mesh.triangles)
