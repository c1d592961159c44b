"""A world in which an articulated piece stands on the floor before the arm."""

from __future__ import annotations

import numpy as np

from leo_ros.sim.articulated import scans
from leo_ros.sim.articulated.model import Articulated, Link
from leo_ros.sim.camera import Model, placed
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tabletop import Color
from leo_ros.sim.ur5 import numbers
from leo_ros.sim.world import World
from leo_ros.skills.tools import Gripper

_MASS = 4.0
"""Of each door and drawer."""
_STAND = "".join(
    f'<joint type="slide" axis="{numbers(axis)}" stiffness="50000" damping="2000"/>'
    for axis in np.eye(3)
)
"""The piece gives a millimetre to 50 N. Real furniture gives more, and is easier on an arm."""
_ONLY_TOOL = 'contype="0" conaffinity="2"'


class Furnished(World):
    """The piece stays put. Its links move on real joints, and only by contact with the tool.

    Friction holds a link wherever it is left: `drag` newtons at its fastest point.
    """

    def __init__(self, piece: Articulated, floor: Color = (150, 140, 125), drag: float = 10.0):
        self._piece = piece
        self._moving = [i for i, link in enumerate(piece.links) if link.travel]
        self._floor = Model(placed(make_mesh("box", (10, 10, 0.02)), (0, 0, -0.0095)), floor)
        super().__init__((), Gripper(), floor, _describe(piece, drag))

    def opened(self) -> np.ndarray:
        """How far from shut each link truly is."""
        amounts = np.array([link.joint.opened for link in self._piece.links])
        amounts[self._moving] += [self.data.joint(f"link{i}").qpos[0] for i in self._moving]
        return amounts

    def piece(self) -> Articulated:
        """As it truly is now."""
        start = [link.joint.opened for link in self._piece.links]
        return self._piece.opened((self.opened() - start).tolist())

    def models(self) -> list[Model]:
        return [*super().models(), self._floor, *scans.models(self.piece())]


def _describe(piece: Articulated, drag: float) -> str:
    meshes, geoms = [], [""] * len(piece.links)
    for number, (mesh, _, owner, _) in enumerate(piece.solids):
        meshes.append(f'<mesh name="solid{number}" vertex="{numbers(mesh.vertices)}"/>')
        geoms[owner] += f'<geom type="mesh" mesh="solid{number}" {_ONLY_TOOL}/>'
    bodies = []
    for index, link in enumerate(piece.links):
        own = np.concatenate([s.mesh.vertices for s in piece.solids if s.link == index])
        joint = _joint(f"link{index}", link, own, drag) if link.travel else ""
        inner = f'<body gravcomp="1">{joint}{geoms[index]}</body>'
        bodies.append(inner if joint else geoms[index])
    return f"""<asset>{"".join(meshes)}</asset><worldbody><body gravcomp="1">{_STAND}
        <inertial pos="0 0 0" mass="20" diaginertia="1 1 1"/>{"".join(bodies)}</body></worldbody>"""


def _joint(name: str, link: Link, vertices: np.ndarray, drag: float) -> str:
    joint, travel = link
    radius = 1.0
    if joint.motion == "hinge":
        radius = float(np.linalg.norm(np.cross(joint.axis, vertices - joint.pivot), axis=1).max())
    inertia = _MASS * (np.ptp(vertices, axis=0) ** 2).sum() / 18
    return f"""<inertial pos="{numbers(vertices.mean(0))}" mass="{_MASS}"
            diaginertia="{numbers([inertia] * 3)}"/>
        <joint name="{name}" type="{joint.motion}" axis="{numbers(joint.axis)}"
            pos="{numbers(joint.pivot)}" range="{-joint.opened} {travel - joint.opened}"
            solreflimit=".008 1" solreffriction=".008 1" solimpfriction=".999 .9999 .001"
            frictionloss="{drag * radius}" damping="{drag * radius**2}"/>"""
