"""CLIPort's three tasks, rebuilt: scenes, instructions, step limits and rewards."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.scans import find_scans, load_scan
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.world import CUP, FRONT, Thing, World
from leo_ros.skills.poses import plane_axes
from leo_ros.skills.tools import Spatula

TASKS = ("bowls", "piles", "packing")
SPLITS = ("train", "seen", "unseen")
COLORS = {
    "blue": (78, 121, 167), "red": (255, 87, 89), "green": (89, 169, 79),
    "orange": (242, 142, 43), "yellow": (237, 201, 72), "purple": (176, 122, 161),
    "pink": (255, 157, 167), "cyan": (118, 183, 178), "brown": (156, 117, 95),
    "gray": (186, 176, 172), "white": (255, 255, 255),
}  # fmt: skip
SEEN_COLORS = ("blue", "red", "green", "yellow", "brown", "gray", "cyan")
UNSEEN_COLORS = ("blue", "red", "green", "orange", "purple", "pink", "white")
LONGEST_SCAN = 0.18
CAMERAS = (
    *(
        replace(FRONT, pose=look_at((0, 0.5 * side, 0.75), (0.455, 0.045 * side, -0.016)))
        for side in (1, -1)
    ),
    FRONT,
)
"""CLIPort's: left, right and front."""
_BLOCK, _BOWL = (0.04, 0.04, 0.04), (0.114, 0.114, 0.035)
_AREA = np.array([(0.25, -0.5), (0.75, 0.5)])
_REACH = 0.8
_DONE = 0.99
Layout = tuple[str, list[Thing], list[int], list[int]]
"""An instruction, the things, and the indices of those to move and of their goals."""


@dataclass(eq=False)
class Episode:
    """`wanted` and `goals` are indices of the world's things."""

    task: str
    world: World
    instructions: list[str]
    max_steps: int
    wanted: list[int]
    goals: list[int]
    cameras: tuple[Camera, ...] = (FRONT,)

    @property
    def camera(self) -> Camera:
        """The last to be read, which gives the map its viewpoint."""
        return self.cameras[-1]

    def through(self, sensor: SensorModel | None, seed: int = 0) -> Episode:
        """Seen by cameras of that make, each with errors of its own. None changes nothing."""
        if sensor is None:
            return self
        cameras = enumerate(self.cameras, len(self.cameras) * seed)
        return replace(self, cameras=tuple(replace(c, sensor=sensor.other(n)) for n, c in cameras))

    def shares(self) -> np.ndarray:
        """For each wanted thing, how much of it is at a goal."""
        return np.array([self._share(index) for index in self.wanted])

    def reward(self) -> float:
        return float(self.shares().mean())

    def instruction(self) -> str | None:
        """What is asked now; None once the episode is complete."""
        if self.task != "packing":
            return None if self.reward() > _DONE else self.instructions[0]
        unmet = (1 - self.shares()) / len(self.wanted) >= 1 - _DONE
        return self.instructions[unmet.argmax()] if unmet.any() else None

    def _share(self, index: int) -> float:
        pose, goals = self.world.pose(index), [self.world.pose(goal) for goal in self.goals]
        if self.task == "bowls":
            return float(any(np.hypot(*(pose.position - g.position)[:2]) < 0.05 for g in goals))
        size = self.world.things[index].size
        if self.task == "piles":
            probes, half = -size[None] / 2, np.full(2, 0.075)
        else:
            cells = np.ceil(size / 0.02).astype(int)
            probes = ((np.indices(cells).reshape(3, -1).T + 0.5) / cells - 0.5) * size
            half = self.world.things[self.goals[0]].size[:2] / 2
        points = Rotation.from_quat(pose.orientation).apply(probes) + pose.position
        local = Rotation.from_quat(goals[0].orientation).inv().apply(points - goals[0].position)
        return float((np.abs(local[:, :2]) < half).all(axis=1).mean())


def make_episode(task: str, split: str, seed: int, meshes: Path | None = None) -> Episode:
    """Each task, split and seed has a scene of its own. Only packing needs `meshes`."""
    if task not in TASKS or split not in SPLITS:
        raise InputError(f"Choose a task from {TASKS} and a split from {SPLITS}.")
    rng = np.random.default_rng([TASKS.index(task), SPLITS.index(split), seed])
    if task == "packing":
        if meshes is None:
            raise InputError("Packing needs a folder of textured meshes.")
        return _packing(rng, split, meshes)
    colors = rng.permutation(UNSEEN_COLORS if split == "unseen" else SEEN_COLORS).tolist()
    text, things, wanted, goals = LAYOUTS[task](rng, colors)
    world = World(things, CUP if task == "bowls" else Spatula())
    world.wait(0.2)
    return Episode(task, world, [text], len(wanted) + 1 if task == "bowls" else 20, wanted, goals)


def is_unseen(name: str) -> bool:
    """A third of all names, whatever else is in their folder."""
    return zlib.crc32(name.encode()) % 3 == 0


def scatter(rng: np.random.Generator, things: list[Thing], new: Thing, gap: float = 0.02) -> bool:
    """Adds `new` to `things` at a random free place and heading, if there is one."""
    for _ in range(200):
        yaw = rng.uniform(0, 2 * np.pi)
        half = np.abs(plane_axes(yaw)) @ new.size[:2] / 2
        spot = _AREA[0] + half + rng.random(2) * (_AREA[1] - _AREA[0] - 2 * half)
        radius = np.hypot(*new.size[:2]) / 2
        if np.hypot(*spot) + radius / 2 < _REACH and all(
            _distance(spot, other) > radius + gap for other in things
        ):
            turn = Rotation.from_euler("z", yaw) * Rotation.from_quat(new.orientation)
            position = np.array([*spot, new.position[2]])
            things.append(replace(new, position=position, orientation=turn.as_quat()))
            return True
    return False


def _distance(spot: np.ndarray, thing: Thing) -> float:
    local = Rotation.from_quat(thing.orientation).inv().apply([*(spot - thing.position[:2]), 0])
    return float(np.hypot(*(np.abs(local[:2]) - thing.size[:2] / 2).clip(0)))


def plain(name: str, size: tuple[float, ...], color: str, fixed: bool = False) -> Thing:
    """A thing of one colour, standing at the origin."""
    return Thing(
        name, np.array(size), np.array([0, 0, size[2] / 2]), color=COLORS[color], fixed=fixed
    )


def _bowls(rng: np.random.Generator, colors: list[str]) -> Layout:
    bowls = int(rng.integers(1, 4))
    blocks = int(rng.integers(1, bowls + 1))
    things: list[Thing] = []
    for _ in range(bowls):
        scatter(rng, things, plain("bowl", _BOWL, colors[1], fixed=True), 0)
    for _ in range(blocks):
        scatter(rng, things, plain("block", _BLOCK, colors[0]), 0)
    for color in [color for color in COLORS if color not in colors[:2]][:6]:
        name, size = ("block", _BLOCK) if rng.random() < 0.5 else ("bowl", _BOWL)
        scatter(rng, things, plain(name, size, color), 0)
    text = f"put the {colors[0]} blocks in a {colors[1]} bowl"
    return text, things, list(range(bowls, bowls + blocks)), list(range(bowls))


def _piles(rng: np.random.Generator, colors: list[str]) -> Layout:
    things: list[Thing] = []
    for color in colors[1:3]:
        scatter(rng, things, plain("square", (0.12, 0.12, 0.001), color, fixed=True), 0.055)
    spots = np.zeros((0, 2))
    while len(spots) < 50:
        spot = rng.uniform((0.4, -0.1), (0.6, 0.1))
        if (np.linalg.norm(spots - spot, axis=1) > 0.0142).all():
            spots = np.vstack([spots, spot])
    cube = plain("block", (0.01, 0.01, 0.01), colors[0])
    for spot in spots:
        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).as_quat()
        things.append(replace(cube, position=np.array([*spot, 0.005]), orientation=turn))
    text = f"push the pile of {colors[0]} blocks into the {colors[1]} square"
    return text, things, list(range(2, 52)), [0]


LAYOUTS = {"bowls": _bowls, "piles": _piles}


def _packing(rng: np.random.Generator, split: str, meshes: Path) -> Episode:
    found = [each for each in find_scans(meshes) if is_unseen(each[0]) == (split == "unseen")]
    files = dict(found[k] for k in rng.permutation(len(found)))
    if len(files) < 2:
        raise InputError(f"{meshes} has under two names in the split '{split}'. Add more meshes.")
    return packing(rng, files)


def packing(rng: np.random.Generator, files: dict[str, Path]) -> Episode:
    """A brown box, and the first few of these meshes, by name, dropped on the table."""
    things: list[Thing] = []
    scatter(rng, things, plain("tray", (*rng.uniform(0.2, 0.35, 2), 0.05), "brown", fixed=True))
    tilt = Rotation.from_euler("x", np.radians(20))
    for name in list(files)[: rng.integers(4, 10)]:
        scan = load_scan(files[name], LONGEST_SCAN)
        height = 0.002 - tilt.apply(scan.mesh.vertices)[:, 2].min()
        thing = Thing(name, scan.size, np.array([0, 0, height]), tilt.as_quat(), scan=scan)
        scatter(rng, things, thing)
    world = World(things, CUP)
    world.wait(1.5)
    wanted = (1 + rng.permutation(len(things) - 1))[: rng.integers(1, max(len(things) - 1, 2))]
    texts = [f"pack the {things[index].name} in the brown box" for index in wanted]
    return Episode("packing", world, texts, len(wanted) + 1, wanted.tolist(), [0], CAMERAS)
