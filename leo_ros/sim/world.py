"""A table, things on it and an arm, with MuJoCo's physics and the ray-casting camera."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import Pose
from leo_ros.sensors.frame import Frame
from leo_ros.sim import ur5
from leo_ros.sim.camera import Camera, Model, look_at, placed
from leo_ros.sim.scans import Scan
from leo_ros.sim.shapes import WALL, Mesh, make_mesh
from leo_ros.sim.tabletop import Color
from leo_ros.sim.ur5 import numbers
from leo_ros.skills.tools import Gripper, Suction, Tool

STEP = 0.004
FRONT = Camera(look_at((1, 0, 0.75), (0.25, 0, 0)), field_of_view=2 * np.arctan(320 / 450))
"""CLIPort's front camera."""
CUP = Suction(travel=0.012)
"""As CLIPort's, the simulated arm stops at contact."""
_TABLE = (50, 50, 50)


@dataclass(frozen=True, eq=False)
class Thing:
    """A "block", "ball", "bottle", "bowl", "mug", "tray" or "square" in one colour, or a scan."""

    name: str
    size: np.ndarray
    position: np.ndarray
    orientation: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 0.0, 1.0]))
    color: Color = (255, 255, 255)
    fixed: bool = False
    scan: Scan | None = None


class World:
    """Things are referred to by their index. Their true poses are for scoring and experts only."""

    def __init__(
        self, things: Sequence[Thing], tool: Tool, table: Color = _TABLE, extra: str = ""
    ) -> None:
        """`extra` holds more sections of MJCF."""
        self.things, self.tool, self.table = tuple(things), tool, table
        self.on_step: Callable[[], None] | None = None
        self._extra = extra
        self._meshes = [t.scan.mesh if t.scan else make_mesh(t.name, t.size) for t in things]
        self.mount(ur5.describe(tool), ur5.PARKED)

    def mount(self, arm: str, joints: np.ndarray) -> None:
        """Starts afresh with this arm: MJCF sections with the bodies "arm" and "tool"."""
        xml = _describe(self.things, self.tool, arm, self._extra)
        self.model = model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(model)
        self.bodies = np.array([model.body(f"thing{i}").id for i in range(len(self.things))], int)
        self.data.qpos[: len(joints)] = self.data.ctrl[: len(joints)] = joints
        mujoco.mj_forward(model, self.data)

    @property
    def time(self) -> float:
        return float(self.data.time)

    def step(self) -> None:
        mujoco.mj_step(self.model, self.data)
        if self.on_step is not None:
            self.on_step()

    def wait(self, seconds: float) -> None:
        for _ in range(round(seconds / STEP)):
            self.step()

    def pose(self, index: int) -> Pose:
        body = self.bodies[index]
        return Pose(self.data.xpos[body].copy(), np.roll(self.data.xquat[body], -1))

    def force(self) -> np.ndarray:
        """What a perfect sensor in the wrist reads: the sum of the contact forces on the arm."""
        mujoco.mj_rnePostConstraint(self.model, self.data)
        own = self.model.body_rootid == self.model.body("arm").id
        return self.data.cfrc_ext[own, 3:].sum(axis=0)

    def render(self, camera: Camera = FRONT) -> tuple[Frame, np.ndarray]:
        """A frame stamped with the simulated time, and each pixel's thing from 1; -1 is the arm."""
        frame, ids = camera.shoot(self.models(), self.table, self.time, round(self.time / STEP))
        return frame, np.where(ids > len(self.things), -1, ids)

    def models(self) -> list[Model]:
        """The things and then the arm's parts, as they are now, for a camera on any thread."""
        models = []
        for index, (thing, mesh) in enumerate(zip(self.things, self._meshes, strict=True)):
            pose, paint = self.pose(index), thing.scan.texture if thing.scan else thing.color
            models.append(Model(placed(mesh, pose.position, pose.orientation), paint))
        own = self.model.body_rootid[self.model.geom_bodyid] == self.model.body("arm").id
        return models + [self._link(geom) for geom in np.flatnonzero(own).tolist()]

    def _link(self, geom: int) -> Model:
        vertices, triangles = self._shape(geom)
        vertices = vertices @ self.data.geom_xmat[geom].reshape(3, 3).T + self.data.geom_xpos[geom]
        return Model(Mesh(vertices, triangles), tuple(255 * self.model.geom_rgba[geom, :3]))

    def _shape(self, geom: int) -> Mesh:
        if (index := self.model.geom_dataid[geom]) >= 0:
            mesh = self.model.mesh(index)
            vertices = self.model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            return Mesh(vertices, self.model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]])
        x, y, z = 2 * self.model.geom_size[geom]
        shape, size = {
            int(mujoco.mjtGeom.mjGEOM_SPHERE): ("ball", (x, x, x)),
            int(mujoco.mjtGeom.mjGEOM_CYLINDER): ("can", (x, x, y)),
            int(mujoco.mjtGeom.mjGEOM_BOX): ("box", (x, y, z)),
        }[int(self.model.geom_type[geom])]
        return make_mesh(shape, size)


def _describe(things: Sequence[Thing], tool: Tool, arm: str, extra: str) -> str:
    meshes, bodies = [], []
    for index, thing in enumerate(things):
        geoms = _geoms(thing)
        if thing.scan is not None:
            mass = np.clip(500 * thing.scan.volume, 0.02, 0.5) / len(thing.scan.hulls)
            for piece, hull in enumerate(thing.scan.hulls):
                name = f"hull{index}_{piece}"
                meshes.append(f'<mesh name="{name}" maxhullvert="64" vertex="{numbers(hull)}"/>')
                geoms += f'<geom type="mesh" mesh="{name}" mass="{mass}" condim="6"/>'
        bodies.append(
            f'<body name="thing{index}" pos="{numbers(thing.position)}" '
            f'quat="{numbers(np.roll(thing.orientation, 1))}">'
            f"{'' if thing.fixed else '<freejoint/>'}{geoms}</body>"
        )
    # Crumbs at rest go to sleep, which makes a pile several times cheaper.
    sleep = "enable" if len(things) > 20 else "disable"
    # MuJoCo's default friction creeps, so what the fingers hold would slide out.
    cone = 'cone="elliptic" impratio="10"' if isinstance(tool, Gripper) else ""
    return f"""<mujoco>
        <option timestep="{STEP}" integrator="implicitfast" iterations="20" tolerance="1e-6" {cone}>
            <flag sleep="{sleep}"/></option>
        <default><geom solref=".008 1" friction=".6 .005 .001"/></default>
        <asset>{"".join(meshes)}</asset>{arm}
        <worldbody><geom type="plane" size="2 2 .1"/>{"".join(bodies)}</worldbody>
        <equality><weld name="suction" body1="tool" active="false" solref=".008 1"/></equality>
        {extra}</mujoco>"""


def _geoms(thing: Thing) -> str:
    def box(half: Sequence[float], at: Sequence[float], turn: Rotation | None = None) -> str:
        quat = numbers(np.roll((0, 0, 0, 1) if turn is None else turn.as_quat(), 1))
        return f'<geom type="box" size="{numbers(half)}" pos="{numbers(at)}" quat="{quat}"/>'

    x, y, z = thing.size / 2
    wall = WALL / 2
    if thing.scan is not None or thing.name == "square":
        return ""
    if thing.name == "block":
        return box((x, y, z), (0, 0, 0))
    if thing.name == "ball":
        return f'<geom type="sphere" size="{x}" condim="6"/>'
    if thing.name in ("bottle", "mug"):
        return f'<geom type="cylinder" size="{y} {z}" pos="{y - x} 0 0"/>'
    if thing.name == "tray":
        walls = [box((wall, y, z), (side * (x - wall), 0, 0)) for side in (-1, 1)]
        walls += [box((x, wall, z), (0, side * (y - wall), 0)) for side in (-1, 1)]
        return box((x, y, wall), (0, 0, wall - z)) + "".join(walls)
    foot = 0.6 * x
    lean, slant = np.arctan2(x - foot, 2 * z), np.hypot(x - foot, 2 * z) / 2
    turns = [Rotation.from_euler("yz", [lean, k * np.pi / 5]) for k in range(10)]
    spokes = [(np.cos(k * np.pi / 5), np.sin(k * np.pi / 5)) for k in range(10)]
    middle = (x + foot) / 2 - wall
    return f'<geom type="cylinder" size="{foot} {wall}" pos="0 0 {wall - z}"/>' + "".join(
        box((wall, 0.28 * x, 0.9 * slant), (middle * c, middle * s, wall), turn)
        for (c, s), turn in zip(spokes, turns, strict=True)
    )
