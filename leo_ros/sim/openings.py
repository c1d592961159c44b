"""Episodes in which one door or drawer of a generated piece is to be opened or closed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import rigid
from leo_ros.perception.parts import Part
from leo_ros.sim.articulated import fittings, make, storage
from leo_ros.sim.articulated.builder import FRONT, Builder, around
from leo_ros.sim.articulated.model import Articulated
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.furnished import Furnished
from leo_ros.sim.tasks import Episode

LABELS = {"drawers": "drawer", "doors": "door"}
"""The part that each task is about."""
KINDS = ("cabinet", "desk", "fridge", "safe", "microwave", "oven", "dishwasher")
_SHARES = np.array([30, 5, 3, 3, 8, 3, 6]) / 58
_LARGEST = np.array([1.0, 1.3, 1.0])
"""Depth, width and height of a piece that the camera sees whole."""
_HANDLE_HEIGHTS = 0.1, 0.75
_WIDEST_SWING = 0.6
_EYE = np.array([0.15, 0.15, 0.8])
_APART = 0.05
"""How much further one part must be than any other to be "the top one"."""
_SIDES = {"top": (2, 1), "bottom": (2, -1), "left": (1, 1), "right": (1, -1)}
_OPEN_DRAWER, _OPEN_DOOR, _SHUT_DRAWER, _SHUT_DOOR = 0.15, np.radians(45), 0.01, np.radians(2)


@dataclass(eq=False)
class OpeningEpisode(Episode):
    """`wanted` holds the index of a link of the piece."""

    world: Furnished

    def shares(self) -> np.ndarray:
        link = self.world.piece().links[self.wanted[0]]
        opened, swings = link.joint.opened, link.joint.motion == "hinge"
        if self.task == "close":
            return np.array([opened < (_SHUT_DOOR if swings else _SHUT_DRAWER)], float)
        least = _OPEN_DOOR if swings else min(_OPEN_DRAWER, link.travel / 2)
        return np.array([opened >= least], float)


def make_opening(seed: int, label: str, verb: str = "open", handle: bool = True) -> OpeningEpisode:
    """The first piece of that seed with a "door" or "drawer" that one word singles out.

    That part has a handle within the arm's reach or, without `handle`, none at all.
    """
    for draw in count():
        rng = np.random.default_rng([seed, label == "door", draw])
        piece = make(rng, str(rng.choice(KINDS, p=_SHARES)))
        if (np.ptp(piece.vertices, axis=0) > _LARGEST).any():
            continue
        named = [each for each in _names(piece, label) if _suits(piece, each[0], handle)]
        if named:
            break
    index, name = named[rng.integers(len(named))]
    return stage(piece, index, f"{verb} {name}", rng)


def chest() -> OpeningEpisode:
    """The demo's: three drawers with bar handles."""
    rng = np.random.default_rng(0)
    b, wide = Builder(rng), around(0, 0.56)
    b.body, b.panel, b.trim = (150, 105, 65), (225, 220, 205), (60, 60, 66)
    storage.carcass(b, wide, (0, 0.62), 0.42, 0.02)
    style = fittings.Style("bar", 0.4, 0.014, 0.04, 0.04, 0.5, True, 0.018, "flat")
    for low in (0.02, 0.215, 0.41):
        fittings.drawer(b, FRONT, around(0, 0.53), (low, low + 0.187), 0.37, style)
    piece = b.finish("cabinet")
    top = next(index for index, name in _names(piece, "drawer") if "top" in name)
    return stage(piece, top, "open the top drawer", rng)


def stage(piece: Articulated, index: int, text: str, rng: np.random.Generator) -> OpeningEpisode:
    """Puts the part before the arm, as roughly as a base would drive up to it."""
    part, link, verb = piece.parts[index], piece.link_of(index), text.split()[0].lower()
    turn = Rotation.from_euler("z", rng.uniform(-0.26, 0.26)).as_matrix()
    face = (part.box.center + part.box.axes[:, 2] * part.size[2] / 2) * (1, 1, 0)
    spot = np.array([rng.uniform(0.8, 0.9), rng.uniform(-0.12, 0.12), 0])
    piece = piece.moved(rigid(turn, spot - turn @ face))
    rays = piece.vertices - _EYE
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    aim = _EYE + (rays.min(0) + rays.max(0)) / 2
    camera = Camera(look_at(_EYE, aim), field_of_view=1.5, noise=0.001)
    floor = rng.integers(60, 200) + rng.integers(-20, 20, 3)
    drag, amounts = rng.uniform(4, 15), np.zeros(len(piece.links))
    if verb == "close":
        widest = 0.9 if part.motion == "hinge" else min(0.25, piece.links[link].travel)
        amounts[link] = rng.uniform(0.4, 1) * widest
    world = Furnished(piece.opened(amounts.tolist()), tuple(floor.tolist()), drag)
    world.wait(0.02)
    return OpeningEpisode(verb, world, [text], 3, [link], [], (camera,))


def _names(piece: Articulated, label: str) -> list[tuple[int, str]]:
    """The parts of that label that a few words single out, as the piece faces -x."""
    indices = [i for i, part in enumerate(piece.parts) if part.label == label]
    if len(indices) < 2:
        return [(index, f"the {label}") for index in indices]
    centers, names = np.array([piece.parts[i].box.center for i in indices]), []
    for word, (axis, sign) in _SIDES.items():
        second, first = np.argsort(sign * centers[:, axis])[-2:]
        if sign * (centers[first, axis] - centers[second, axis]) > _APART:
            names.append((indices[first], f"the {word} {label}"))
    return names


def _suits(piece: Articulated, index: int, handle: bool) -> bool:
    part = piece.parts[index]
    own = [p for p, on in zip(piece.parts, piece.parents, strict=True) if on == index]
    handles = [p for p in own if p.label == "handle"]
    if not piece.links[piece.link_of(index)].travel or bool(handles) != handle:
        return False
    return all(_within_reach(part, each) for each in handles)


def _within_reach(part: Part, handle: Part) -> bool:
    centre = handle.box.center
    swing = 0 if part.pivot is None else np.linalg.norm(np.cross(part.axis, centre - part.pivot))
    level = _HANDLE_HEIGHTS[0] < centre[2] < _HANDLE_HEIGHTS[1]
    return bool(level and swing < _WIDEST_SWING and handle.category != "hinge_handle")
