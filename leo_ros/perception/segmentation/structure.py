"""Which way is up, and which planes are floor, table, wall or ceiling instead of objects."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leo_ros.perception.segmentation.planes import Planes
from leo_ros.perception.segmentation.surface import Surface, level_axes
from leo_ros.perception.segmentation.surfels import Surfels

_LEVEL = 0.96
"""Cosine to up of a plane that things can stand on."""
_ROOM_SCALE = 1.25
"""A plane this long, in metres, is not the face of an object."""


@dataclass(frozen=True, eq=False)
class Structure:
    level: np.ndarray
    """A rotation whose rows are two horizontal directions and up."""
    supports: list[Surface]
    """Largest first."""
    walls: list[Surface]
    on_table: bool
    """The first support is raised and fills much of the view, so the rest is background."""


def find_structure(surfels: Surfels, planes: Planes, up: np.ndarray | None) -> Structure:
    """Sort the planes. `up` is in the frame of the points, if a pose gives it."""
    points, spacing = surfels.points[planes.sample].astype(float), surfels.spacing[planes.sample]
    surfaces = []
    for k, equation in enumerate(planes.equations):
        own = planes.owner == k
        typical = float(np.sort(spacing[own])[own.sum() // 2])
        area = float(spacing[own] @ spacing[own]) * len(surfels.points) / len(points)
        surface = Surface(equation, points[own], typical, planes.scatter[k], own.mean(), area)
        # A slice through clutter fills the whole band that it was allowed.
        sliced = surface.share < 0.1 and surface.scatter > 0.5 + 1.7 * planes.roughness
        if sliced or (area < 0.015 and not (surfels.camera and surface.share > 0.3)):
            continue
        if _faces_away(surface, surfels, points, up):
            surface = replace(surface, equation=-equation)
        surfaces.append(surface)
    if up is None:
        up = _guess_up(surfaces, surfels)
    border = surfels.points[surfels.border]
    supports: list[Surface] = []
    walls: list[Surface] = []
    for surface in surfaces:
        width, length = surface.sides
        fills_view = surfels.camera is not None and surface.share > 0.3
        if width < 0.18 and length < _ROOM_SCALE and not fills_view:
            continue
        slack = 0.02 + 5 * surface.scatter * spacing
        heights = surface.heights(points)
        bounds_scene = (heights < -slack).mean() < 0.02
        if surfels.camera is None and surface.breadth < 0.12 * width:  # a pole with an arm
            continue
        if surfels.camera is None and abs(surface.normal @ up) < 0.3 and not bounds_scene:
            bounds_scene = (heights > slack).mean() < 0.02
            if bounds_scene:
                surface = replace(surface, equation=-surface.equation)
        if surface.normal @ up > _LEVEL:
            middle = surface.points.mean(axis=0)
            if any(-0.01 < other.heights(middle) < 0.15 for other in supports):
                if length > _ROOM_SCALE and surface.area > 0.3:  # else a book or a tray
                    supports.append(surface)
            elif bounds_scene or _is_table(surface, points, first=not supports):
                supports.append(surface)
        elif length > _ROOM_SCALE:
            broad = width > 0.7 * _ROOM_SCALE and abs(surface.normal @ up) < 0.3
            broad = broad and surface.breadth > 0.2
            if surface.area > 0.08 * width * length and (bounds_scene or broad):
                walls.append(surface)
        elif bounds_scene and length > 0.4 and (abs(surface.heights(border)) < 0.02).sum() > 20:
            walls.append(surface)
    on_table = False
    if supports and supports[0].share > (0.15 if surfels.camera else 0.25):
        lower = supports[0].heights(points) < -0.2 - 5 * supports[0].scatter * spacing
        on_table = bool(lower.mean() > 0.005)
    return Structure(level_axes(up), supports, walls, on_table)


def _is_table(surface: Surface, points: np.ndarray, first: bool) -> bool:
    """Whether a level plane with something below it is a support, not the top of an object."""
    width, length = surface.sides
    if length > _ROOM_SCALE and width > 0.3:
        return True
    if first and surface.share > 0.4:
        return True
    return width * length > (0.1 if first else 0.25) and surface.load(points) >= 5


def _faces_away(
    surface: Surface, surfels: Surfels, points: np.ndarray, up: np.ndarray | None
) -> bool:
    if surfels.camera is not None:
        return bool(surface.heights(surfels.camera.eye) < 0)
    if up is not None:  # a posed cloud is in its sensor's frame
        return bool(surface.equation[3] < 0)
    front, back = surface.load(points) + 1.0, surface.load(points, -1) + 1.0
    if abs(surface.normal[2]) > _LEVEL:
        return back > front * 5.0 ** np.sign(surface.normal[2])
    return back > front * 5.0 ** np.sign(surface.equation[3])


def _guess_up(surfaces: list[Surface], surfels: Surfels) -> np.ndarray:
    """The normal of the large plane that looks most like a floor or a table."""
    large = [s for s in surfaces if s.sides[0] > 0.18 or (surfels.camera and s.share > 0.3)]
    if surfels.camera is None:
        large = [s for s in large if s.normal[2] > _LEVEL or s.breadth > 0.2 * s.sides[0]]
        if not large or any(s.normal[2] > _LEVEL and s.share > large[0].share / 4 for s in large):
            return np.array([0.0, 0.0, 1.0])
        down, forward = np.eye(3)[1:]
    else:
        down, forward = surfels.camera.axes[1:]
        if surfels.camera.eye.any() and any(s.normal[2] > 0.999 for s in large):
            return np.array([0.0, 0.0, 1.0])
        # Cameras are held upright, and look anywhere from a little upwards to straight down.
        large = [s for s in large if s.normal @ (down + forward) < -0.45] or [
            s for s in large if s.share > 0.5
        ]
    if not large:
        return -down
    return max(large, key=lambda s: s.share * 8.0 ** -(s.normal @ down)).normal
