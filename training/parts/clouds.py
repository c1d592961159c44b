"""Training clouds of generated objects: sampled whole, fused from views, or from one noisy view."""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import rigid
from leo_ros.sensors.frame import Frame
from leo_ros.sim import articulated, furniture
from leo_ros.sim.articulated import scans
from leo_ros.sim.articulated.builder import Builder
from leo_ros.sim.articulated.model import Articulated, Solid
from leo_ros.sim.camera import Camera, Model, Stage, Texture, look_at, placed
from leo_ros.sim.sensor import TYPICAL
from leo_ros.sim.shapes import make_mesh

_PLAIN_FURNITURE = ("sofa", "armchair", "chair", "stool", "table", "bed", "plant", "lamp")
_PLAIN_SHAPES = ("ball", "box", "box", "bowl", "can", "cup", "mug", "plate", "tray")


@dataclass(frozen=True, eq=False)
class Scan:
    thing: Articulated
    points: np.ndarray
    colors: np.ndarray | None
    eye: np.ndarray | None


def draw(rng: np.random.Generator) -> Scan:
    thing = plain(rng) if rng.random() < 0.13 else articulated.ajar(articulated.make(rng), rng)
    yaw = rng.uniform(0, 2 * np.pi)
    thing = thing.moved(rigid(Rotation.from_euler("z", yaw).as_matrix()))
    kind, eye = rng.random(), None
    if kind < 0.36:
        points, colors, solids = scans.surface(thing, rng, int(5000 * 16 ** rng.random()))
    elif kind < 0.46:
        points, colors, solids = _fused(thing, rng)
    else:
        points, colors, solids, eye = _one_view(thing, yaw, rng)
    if eye is not None and len(points) and rng.random() < (0.12 if thing.parts else 0.6):
        # The image's edge cuts it off. Of a thing with no parts, any scrap may be left.
        along = points @ rng.standard_normal(3).astype(np.float32)
        kept = along < np.quantile(along, rng.uniform(0.6 if thing.parts else 0.05, 0.95))
        points, colors, solids = points[kept], colors[kept], solids[kept]
    if rng.random() < 0.12:
        jitter = np.ptp(thing.vertices, axis=0).max() * rng.uniform(0, 0.005)
        points = points + jitter * rng.standard_normal(points.shape, np.float32)
    if eye is not None and rng.random() < 0.25:  # Saved as a file, it is thinned and has no eye.
        rows, eye = rng.permutation(len(points))[: rng.integers(8000, 25_000)], None
        points, colors, solids = points[rows], colors[rows], solids[rows]
    if rng.random() < (0.22 if eye is None else 0.08):
        return Scan(thing, points, None, eye)
    return Scan(thing, points, _weathered(thing, points, colors, solids, rng), eye)


def plain(rng: np.random.Generator) -> Articulated:
    """Something with no parts."""
    if rng.random() < 0.5:
        pieces = furniture.make_piece(kind := str(rng.choice(_PLAIN_FURNITURE)), rng)
    else:
        pieces = [_small_thing(kind := str(rng.choice(_PLAIN_SHAPES)), np.zeros(3), 0.3, rng)]
    solids = tuple(
        Solid(mesh, color, 0, -1) for mesh, color in pieces if not isinstance(color, Texture)
    )
    return replace(Builder(rng).finish(kind), solids=solids)


def _small_thing(shape: str, foot: np.ndarray, size: float, rng: np.random.Generator) -> Model:
    edges = size * rng.uniform(0.4, 1, 3)
    if shape not in ("box", "tray"):
        edges[0] = edges[1] * (1.4 if shape == "mug" else 1)
    if shape in ("ball", "bowl", "plate"):
        edges[2] = edges[0] * {"ball": 1, "bowl": 0.4, "plate": 0.1}[shape]
    return Model(
        placed(make_mesh(shape, edges), np.add(foot, (0, 0, edges[2] / 2))), Builder(rng).body
    )


def _fused(thing: Articulated, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    vertices, stage = thing.vertices, Stage(scans.models(thing), shadows=False)
    middle, size = (vertices.min(0) + vertices.max(0)) / 2, np.linalg.norm(np.ptp(vertices, 0))
    count, width, views = int(rng.integers(4, 8)), int(rng.integers(70, 170)), []
    for i, around in enumerate(rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / count):
        way = np.array([np.cos(around), np.sin(around), rng.uniform(-0.3, 0.5) + 0.7 * (i % 2)])
        pose = look_at(middle + way / np.linalg.norm(way) * min(1.5 * size, 4), middle)
        frame, index = Camera(pose, width, width, 0.62).capture(stage)
        views.append((scans.world_points(frame), frame.colors, index[frame.valid]))
    return tuple(np.concatenate(column) for column in zip(*views, strict=True))


def _one_view(thing: Articulated, yaw: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """With what segmentation may leave round an object: some floor, and things on it."""
    camera = scans.facing(thing, rng, yaw + (rng.uniform(-3, 3) if rng.random() < 0.2 else 0))
    width = int(rng.integers(190, 380))
    camera = replace(camera, width=width, height=width, field_of_view=rng.uniform(0.55, 0.8))
    body = np.concatenate([solid.mesh.vertices for solid in thing.solids if not solid.link])
    low, high = body.min(0), body.max(0)
    size, others = float((high - low).max()), []
    for _ in range(
        rng.choice([0, 0, 0, 1, 3]) * (thing.category in ("cabinet", "desk", "microwave"))
    ):
        foot = np.append((low + (high - low) * rng.uniform(0.3, 0.7, 3))[:2], high[2])
        others.append(_small_thing(str(rng.choice(_PLAIN_SHAPES)), foot, 0.22 * size, rng))
    strength = rng.uniform(0.1, 1.5) * (min(1, 2 / size) if thing.parts else 3)
    sensor = TYPICAL.scaled(strength)
    sensor = replace(sensor, unit=int(rng.integers(2**31)), grain=rng.uniform(0.6, 2.4))
    sensor = replace(sensor, mount_shift=0, mount_turn=0, depth_scale=0)
    frame, index = scans.photograph(thing, camera, rng, sensor, others)
    if rng.random() < 0.45:
        frame = _blunted(frame, rng.uniform(0.7, 3.0))
    points, index = scans.world_points(frame), index[frame.valid]
    reach = np.abs(points - (low + high) / 2).max(1) < rng.uniform(0.5, 0.8) * size
    kept = (index >= 0) & (points[:, 2] > rng.uniform(-0.01, 0.025) * size)
    kept = (kept | reach & (rng.random() < 0.12)) & (
        np.abs(points - (low + high) / 2).max(1) < 1.6 * size
    )
    assert frame.colors is not None
    return points[kept], frame.colors[kept], index[kept], camera.pose[:3, 3]


def _blunted(frame: Frame, width: float) -> Frame:
    """Stereo matching smears small steps in depth, and a lens blurs colour."""
    assert frame.depth is not None and frame.rgb is not None
    depth = cv2.bilateralFilter(frame.depth, 7, 0.05, width) * frame.valid
    return replace(frame, depth=depth, rgb=cv2.GaussianBlur(frame.rgb, (0, 0), 0.6))


def _weathered(
    thing: Articulated,
    points: np.ndarray,
    colors: np.ndarray,
    solids: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """With grain, uneven light, and shadow in the gaps round the fronts."""
    size, gain = float(np.ptp(thing.vertices, axis=0).max()), np.ones(len(points), np.float32)
    for _ in range(rng.choice([0, 1, 3])):
        wave = rng.standard_normal((2, 3)) * rng.random(3) ** 2 * 200 ** rng.random() / size
        ripple = np.sin(points @ wave.T.astype(np.float32))
        gain += np.float32(rng.uniform(0, 0.12)) * ripple[:, 0] * ripple[:, 1]
    if rng.random() < 0.45:
        width, darkness = size * rng.uniform(0.002, 0.007), rng.uniform(0.1, 0.7)
        owners = np.array([*(s.part for s in thing.solids), *[-1] * 8])[solids]
        for index, part in enumerate(thing.parts):
            if part.label in ("door", "drawer"):
                rows = np.flatnonzero(owners == index)
                inside = (part.size / 2 - np.abs(part.box.local(points[rows])))[:, :2].min(1)
                gain[rows[inside < width]] *= 1 - darkness
    return (colors * gain[:, None]).clip(0, 255).astype(np.uint8)
