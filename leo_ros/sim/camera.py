"""A pinhole RGB-D camera that ray-casts a simulated scene. Needs Open3D, but no display."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import rigid
from leo_ros.sensors.frame import Frame
from leo_ros.sim.backend import load_open3d
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.shapes import Mesh, make_mesh
from leo_ros.sim.tabletop import COLORS, Color, Tabletop

_LIGHT = np.array([0.35, -0.4, 0.85], np.float32) / np.float32(1.0025)
_FLOOR_COLOR = (112, 116, 122)
RANGE = 6.0
_HIGHLIGHT = 0.1
"""A glossy surface within this angle of mirroring the light is white. Beyond, the glare fades."""
_SAMPLES = np.array([(-3, -1), (1, -3), (3, 1), (-1, 3)], np.float32) / 8
"""Where the rays of a finely drawn pixel pass, from its centre."""


class Texture(NamedTuple):
    uv: np.ndarray
    """For each vertex, from the image's lower left corner."""
    image: np.ndarray


class Model(NamedTuple):
    """A mesh in the world frame, and its paint."""

    mesh: Mesh
    paint: Color | Texture


def look_at(eye: ArrayLike, target: ArrayLike) -> np.ndarray:
    """The 4x4 pose of an upright camera at `eye`: x right, y down, z towards `target`."""
    forward = np.subtract(target, eye, dtype=float)
    right = np.cross(forward, (0, 0, 1)) if forward[:2].any() else np.array([0.0, -1.0, 0.0])
    axes = np.stack([right, np.cross(forward, right), forward], axis=1)
    return rigid(axes / np.linalg.norm(axes, axis=0), np.asarray(eye))


@dataclass(frozen=True, eq=False)
class Camera:
    """By default it looks over the table from above the robot's base."""

    pose: np.ndarray = field(default_factory=lambda: look_at((0.0, 0.0, 0.7), (0.47, 0.0, 0.0)))
    width: int = 640
    height: int = 480
    field_of_view: float = 1.1
    """Horizontal, in radians."""
    noise: float = 0.0
    """Short for a `sensor` with this depth noise at 1 m, a little colour noise and no more."""
    sensor: SensorModel | None = None
    """Takes the place of `noise`."""
    velocity: ArrayLike = (0, 0, 0, 0, 0, 0)
    """In the camera's own frame: linear, then angular. It turns a sensor's delay into an error."""

    @property
    def faults(self) -> SensorModel:
        return self.sensor or SensorModel(self.noise, color_noise=2 if self.noise else 0)

    @property
    def K(self) -> np.ndarray:
        focal = self.width / 2 / np.tan(self.field_of_view / 2)
        cx, cy = (self.width - 1) / 2, (self.height - 1) / 2
        return np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])

    @cached_property
    def _rays(self) -> np.ndarray:
        """(height, width, 6): the eye, and the step for each metre of depth."""
        pose = self.pose @ self.faults.misplacement(self.velocity)
        rays = np.empty((self.height, self.width, 6), np.float32)
        steps = _steps(self.width, self.height, self.field_of_view)
        rays[..., :3], rays[..., 3:] = (
            pose[:3, 3],
            (steps @ pose[:3, :3].T).reshape(*rays.shape[:2], 3),
        )
        return rays

    def render(
        self, scene: Tabletop, *, stamp: float | None = None, seed: int = 0, frame_id: str = "world"
    ) -> tuple[Frame, np.ndarray]:
        """A posed frame, and the true body id of each pixel (0 for table and floor)."""
        models = [
            Model(placed(make_mesh(b.category, b.size), b.position, b.orientation), COLORS[b.color])
            for b in scene.bodies
        ]
        frame, index = self.shoot(models, scene.table_color, stamp, seed, frame_id)
        return frame, np.array([0, *(body.id for body in scene.bodies)], np.int32)[index]

    def shoot(
        self,
        models: Sequence[Model],
        table_color: Color,
        stamp: float | None = None,
        seed: int = 0,
        frame_id: str = "world",
    ) -> tuple[Frame, np.ndarray]:
        """A posed frame of any meshes on the table, and each pixel's model, counted from 1."""
        floor = placed(make_mesh("box", (12, 12, 0.02)), (0, 0, -0.76))
        table = placed(make_mesh("box", (1.3, 1.7, 0.04)), (0.55, 0, -0.02))
        stage = Stage([Model(floor, _FLOOR_COLOR), Model(table, table_color), *models])
        frame, index = self.capture(stage, stamp, seed, frame_id)
        return frame, np.maximum(index.astype(np.int32) - 1, 0)

    def capture(
        self, stage: Stage, stamp: float | None = None, seed: int = 0, frame_id: str = "world"
    ) -> tuple[Frame, np.ndarray]:
        """A posed frame, and each pixel's model."""
        sensor = self.faults
        depth, index, rgb = stage.cast(self._rays, sensor.glossy(len(stage.models)))
        depth, image = sensor.apply(depth, rgb, self.K[0, 0], seed)
        frame = Frame.from_rgbd(image, depth, self.K, self.pose, stamp=stamp, frame_id=frame_id)
        return frame, index


@lru_cache(8)
def _steps(width: int, height: int, field_of_view: float) -> np.ndarray:
    """Each pixel's point at a depth of 1, in the camera's frame."""
    K = Camera(np.eye(4), width, height, field_of_view).K
    return Frame.from_rgbd(None, np.ones((height, width)), K).xyz.reshape(-1, 3).astype(float)


def placed(mesh: Mesh, position: ArrayLike, orientation: ArrayLike = (0, 0, 0, 1)) -> Mesh:
    return Mesh(Rotation.from_quat(orientation).apply(mesh.vertices) + position, mesh.triangles)


class Stage:
    """Meshes made ready for many pictures. Under a ceiling, leave out the sun's `shadows`."""

    def __init__(self, models: Sequence[Model], shadows: bool = True) -> None:
        self.models, self._shadows = models, shadows
        self._textured = np.array([isinstance(paint, Texture) for _, paint in models], np.uint8)
        self._world = load_open3d().t.geometry.RaycastingScene()
        for (vertices, triangles), _ in models:
            self._world.add_triangles(vertices.astype(np.float32), triangles.astype(np.uint32))

    def cast(self, rays: np.ndarray, glossy: np.ndarray) -> tuple[np.ndarray, ...]:
        """Depth, model index and shaded colour of each pixel. `glossy` models show highlights."""
        depth, index, normals, paint = self.trace(rays)
        lit = np.ones_like(depth)
        if self._shadows:
            to_light = np.empty_like(rays)
            to_light[..., :3] = rays[..., :3] + rays[..., 3:] * depth[..., None] + normals * 5e-4
            to_light[..., 3:] = _LIGHT
            shadowed = self._world.test_occlusions(_tensor(to_light)).numpy()
            lit = cv2.blur((~shadowed).astype(np.float32), (3, 3))
        rgb = paint * _shade(rays, normals, lit)
        # A pixel gathers light over its area. One ray would turn print into speckle.
        fine = cv2.dilate(self._textured.take(index), np.ones((3, 3), np.uint8)) > 0
        if fine.any():
            steps = np.array([rays[0, 1], rays[1, 0]]) - rays[0, 0]
            spread = rays[fine] + (_SAMPLES @ steps)[:, None]
            _, _, facets, paint = self.trace(spread)
            rgb[fine] = (paint * _shade(spread, facets, lit[fine])).mean(axis=0)
        if glossy.any():
            at = np.flatnonzero(glossy.take(index) & (depth > 0))
            along, facets = (x.reshape(depth.size, -1).take(at, axis=0) for x in (rays, normals))
            pixels = rgb.reshape(-1, 3)
            pixels[at] += (_glare(along[:, 3:], facets) * lit.take(at))[:, None]
            rgb = pixels.reshape(rgb.shape)
        return depth, index, rgb

    def trace(self, rays: np.ndarray) -> tuple[np.ndarray, ...]:
        """Depth, model index, the normal on the eye's side, and the paint that each ray meets."""
        hits = {name: value.numpy() for name, value in self._world.cast_rays(_tensor(rays)).items()}
        seen = hits["t_hit"] < RANGE
        index = np.where(seen, hits["geometry_ids"], 0)
        normals = hits["primitive_normals"]
        normals = normals * -np.sign(_dot(normals, rays[..., 3:]))[..., None]
        plain = [(0, 0, 0) if isinstance(paint, Texture) else paint for _, paint in self.models]
        rgb = np.array(plain, np.float32).take(index, axis=0)
        for number, (mesh, paint) in enumerate(self.models):
            if isinstance(paint, Texture):
                own = np.nonzero(seen & (index == number))
                corners = paint.uv[mesh.triangles[hits["primitive_ids"][own]]]
                shares = hits["primitive_uvs"][own][..., None]
                u, v = (corners[:, 0] + (shares * (corners[:, 1:] - corners[:, :1])).sum(axis=1)).T
                height, width = paint.image.shape[:2]
                rows, columns = ((1 - v) * height).astype(int), (u * width).astype(int)
                rgb[own] = paint.image[rows % height, columns % width]
        return np.where(seen, hits["t_hit"], np.float32(0)), index, normals, rgb


def _shade(rays: np.ndarray, normals: np.ndarray, lit: np.ndarray) -> np.ndarray:
    along = rays[..., 3:]
    facing = -_dot(normals, along) / np.sqrt(_dot(along, along))
    return (0.52 + 0.22 * facing + 0.32 * (normals @ _LIGHT).clip(0) * lit)[..., None]


def _glare(along: np.ndarray, normals: np.ndarray) -> np.ndarray:
    half = _LIGHT - along / np.sqrt(_dot(along, along))[:, None]
    angle2 = 2 - 2 * _dot(half, normals) / np.sqrt(_dot(half, half))
    return 255 * np.exp((1 - angle2 / _HIGHLIGHT**2).clip(-20))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def _tensor(array: np.ndarray) -> Any:
    return load_open3d().core.Tensor.from_numpy(array)
