"""Object maps made up without rendering, with any label: the scenes that nano learns from."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.models.leo.nano_inputs import SHAPES
from leo_ros.models.recognition import Recogniser
from leo_ros.perception.colors import COLORS, PAINTS
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros.perception.vocabulary import vocabulary
from leo_ros.sim.shapes import make_mesh

_MESHES = {
    "box-shaped": ("box", "box", "box", "tray"),
    "cylindrical": ("can", "cup", "mug", "bottle"),
    "round": ("ball",),
    "bowl-shaped": ("bowl",),
    "flat": ("box", "plate", "square"),
    "elongated": ("box",),
}


def held_out(label: str) -> bool:
    """A tenth of the labels, and three that the tabletop can render, never appear in training."""
    return label in ("bottle", "mug", "plate") or zlib.crc32(label.encode()) % 10 == 3


@dataclass(frozen=True)
class Layout:
    scene: Scene
    supports: list[int | None]
    """For each object, the index of the one that it is in or on."""


def surface(shape: str, rng: np.random.Generator, count: int = 256) -> np.ndarray:
    """Points on a random 10 cm thing of that shape, most often only its side facing a camera."""
    if shape == "irregular":
        parts = [surface(str(rng.choice(list(_MESHES))), rng, count) for _ in range(3)]
        turns = Rotation.random(3, rng.integers(2**32)).as_matrix()
        moved = [p @ r + rng.normal(0, 0.03, 3) for p, r in zip(parts, turns, strict=True)]
        return rng.permutation(np.concatenate(moved))[:count]
    mesh = str(rng.choice(_MESHES[shape]))
    low, high = {
        "box-shaped": ((0.35, 0.3), (1, 1.8)),
        "cylindrical": ((1, 0.7), (1, 3)),
        "round": ((1, 0.9), (1, 1.1)),
        "bowl-shaped": ((1, 0.25), (1, 0.55)),
        "flat": ((0.4, 0.01), (1, 0.12)),
        "elongated": ((0.05, 0.05), (0.2, 0.2)),
    }[shape]
    edges = 0.1 * np.array([1, *rng.uniform(low, high)])
    edges[0] *= 1.35 if mesh == "mug" else 1
    eye = np.array([*rng.normal(size=2), rng.uniform(0.4, 2)])
    points = sample(*make_mesh(mesh, edges), count, rng, None if rng.random() < 0.2 else eye)
    return points + rng.normal(0, rng.uniform(0, 0.003), points.shape)


def sample(
    vertices: np.ndarray,
    triangles: np.ndarray,
    count: int,
    rng: np.random.Generator,
    eye: np.ndarray | None = None,
) -> np.ndarray:
    """Points spread over a mesh, or over its side that faces the direction `eye`."""
    corners = vertices[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    weights = np.maximum(np.linalg.norm(normals, axis=1) if eye is None else normals @ eye, 1e-15)
    chosen = corners[rng.choice(len(corners), count, p=weights / weights.sum())]
    return np.einsum("nc,ncx->nx", rng.dirichlet(np.ones(3), count), chosen)


def look(label: str, recogniser: Recogniser, rng: np.random.Generator) -> np.ndarray:
    """A stand-in for an image's embedding: the label's own, with noise."""
    embedding = recogniser.label_embeddings[list(vocabulary().sizes).index(label)]
    embedding = embedding + rng.normal(0, rng.uniform(0.02, 0.08), embedding.shape)
    return embedding / np.linalg.norm(embedding)


def paint(color: str, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 3) uint8 pixels of that colour, shaded and speckled."""
    lit = rng.choice(PAINTS[color]) * rng.uniform(0.6, 1, (count, 1))
    return np.clip(lit + rng.normal(0, rng.uniform(0, 40), lit.shape), 0, 255).astype(np.uint8)


def imagine(
    rng: np.random.Generator, recogniser: Recogniser, labels: Sequence[str], count: int
) -> Layout:
    """`count` objects on a table or, one time in five, in a room; the robot is at the origin."""
    scale = 1.0 if rng.random() < 0.8 else rng.uniform(3, 7)
    kinds = rng.choice(labels, rng.integers(max(count // 3, 1), count + 2))
    palette = rng.choice(COLORS, rng.integers(2, 10))
    ground = -rng.uniform(0.3, 1.2)
    objects: list[SceneObject] = []
    shapes: list[str] = []
    supports: list[int | None] = []
    for index in range(count):
        label, color, shape = (str(rng.choice(options)) for options in (kinds, palette, SHAPES))
        free = [i for i in range(index) if i not in supports and shapes[i] != "elongated"]
        support = int(rng.choice(free)) if free and rng.random() < 0.2 else None
        points = surface(shape, rng)
        width = scale * rng.uniform(0.04, 0.16) if support is None else objects[support].size[1] / 2
        points = (
            (points - (points.min(0) + points.max(0)) / 2) * width / np.ptp(points, axis=0).max()
        )
        size = np.maximum(np.ptp(points, axis=0), 0.009)
        if support is None:
            spots = scale * rng.uniform((0.25, -0.6), (1.1, 0.6), (20, 2))
            taken = np.reshape([item.center[:2] for item in objects] or (0, 0), (-1, 1, 2))
            roomy = np.linalg.norm(spots - taken, axis=2).min(axis=0) > 0.19 * scale
            base = np.array([*spots[roomy.argmax()], ground])
        else:
            rise = objects[support].size[2] * (-0.4 if shapes[support] == "bowl-shaped" else 0.5)
            base = objects[support].center + np.array([0, 0, rise])
        center, turn = base + size * (0, 0, 0.5), Rotation.from_euler("z", rng.uniform(0, 6.3))
        placed = (turn.apply(points) + center).astype(np.float32)
        embedding, colors = look(label, recogniser, rng), paint(color, len(points), rng)
        objects.append(
            SceneObject(
                index + 1, center, size, turn.as_quat(), placed, colors, label, color, embedding
            )
        )
        shapes.append(shape)
        supports.append(support)
    return Layout(Scene(tuple(objects)), supports)
