"""An articulated object: convex solids on links, each of which has one joint to the body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leo_ros.perception.oriented import transform
from leo_ros.perception.parts import Joint, Part
from leo_ros.sim.shapes import Mesh
from leo_ros.sim.tabletop import Color


class Solid(NamedTuple):
    mesh: Mesh
    color: Color
    link: int
    """0 is the body."""
    part: int
    """An index into `parts`, or -1."""


class Link(NamedTuple):
    joint: Joint
    travel: float
    """From shut to fully open."""


@dataclass(frozen=True, eq=False)
class Articulated:
    """As made, it is shut, stands on z = 0 and faces -x."""

    category: str
    solids: tuple[Solid, ...]
    links: tuple[Link, ...]
    parts: tuple[Part, ...]
    """With `parent` unset: see `parents`."""
    parents: tuple[int, ...]
    """For each part, the index of the one that it is on, or -1."""

    @property
    def vertices(self) -> np.ndarray:
        return np.concatenate([solid.mesh.vertices for solid in self.solids])

    def link_of(self, part: int) -> int:
        return next(solid.link for solid in self.solids if solid.part == part)

    def opened(self, amounts: Sequence[float]) -> Articulated:
        """With each link opened by that much more."""
        moved = self._after([link.joint.by(x) for link, x in zip(self.links, amounts, strict=True)])

        def wider(joint: Joint, link: int) -> Joint:
            return replace(joint, opened=joint.opened + amounts[link])

        links = (Link(wider(joint, i), travel) for i, (joint, travel) in enumerate(moved.links))
        parts = (
            replace(part, joint=wider(part.joint, self.link_of(i)))
            for i, part in enumerate(moved.parts)
        )
        return replace(moved, links=tuple(links), parts=tuple(parts))

    def moved(self, motion: np.ndarray) -> Articulated:
        """After a rigid 4x4 motion."""
        return self._after([motion] * len(self.links))

    def _after(self, motions: Sequence[np.ndarray]) -> Articulated:
        solids = (
            s._replace(mesh=Mesh(transform(motions[s.link], s.mesh.vertices), s.mesh.triangles))
            for s in self.solids
        )
        links = (Link(x.joint.moved(m), x.travel) for x, m in zip(self.links, motions, strict=True))
        parts = (part.moved(motions[self.link_of(i)]) for i, part in enumerate(self.parts))
        return replace(self, solids=tuple(solids), links=tuple(links), parts=tuple(parts))
