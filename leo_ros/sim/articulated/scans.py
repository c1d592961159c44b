"""What sensors make of an articulated object: its whole surface, or camera views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leo_ros.perception.oriented import transform
from leo_ros.sensors.frame import Frame
from leo_ros.sim.articulated.model import Articulated
from leo_ros.sim.camera import Camera, Model, Stage, look_at, placed
from leo_ros.sim.sensor import SensorModel
from leo_ros.sim.shapes import make_mesh


def models(thing: Articulated) -> list[Model]:
    return [Model(solid.mesh, solid.color) for solid in thing.solids]


def surface(
    thing: Articulated, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points spread over every face, hidden ones too, with their colours and their solids."""
    triangles = np.concatenate([mesh.vertices[mesh.triangles] for mesh, *_ in thing.solids])
    sizes = [len(solid.mesh.triangles) for solid in thing.solids]
    sides = triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    chosen = rng.permutation(
        np.repeat(range(len(areas)), rng.multinomial(count, areas / areas.sum()))
    )
    shares = rng.random((count, 2))
    shares = np.where(shares.sum(1, keepdims=True) > 1, 1 - shares, shares)
    points = triangles[chosen, 0] + np.einsum("ij,ijk->ik", shares, sides[chosen])
    solids = np.repeat(range(len(sizes)), sizes)[chosen]
    colors = np.array([solid.color for solid in thing.solids], np.uint8)[solids]
    return points.astype(np.float32), colors, solids


def facing(thing: Articulated, rng: np.random.Generator, yaw: float = 0.0) -> Camera:
    """Somewhere before an object that was turned by `yaw`, with all of it in view."""
    vertices = thing.vertices
    middle, radius = (
        (vertices.min(0) + vertices.max(0)) / 2,
        np.linalg.norm(np.ptp(vertices, 0)) / 2,
    )
    around, rise = yaw + np.pi + rng.uniform(-0.9, 0.9), rng.uniform(0.15, 0.85)
    way = np.array([np.cos(around) * np.cos(rise), np.sin(around) * np.cos(rise), np.sin(rise)])
    return Camera(look_at(middle + way * max(radius * rng.uniform(2.2, 3), 0.35), middle))


def photograph(
    thing: Articulated,
    camera: Camera,
    rng: np.random.Generator,
    sensor: SensorModel | None = None,
    others: Sequence[Model] = (),
) -> tuple[Frame, np.ndarray]:
    """The object on a floor, and each pixel's solid: -1 is the floor, and `others` follow."""
    floor = placed(make_mesh("box", (14, 14, 0.02)), (0, 0, -0.01))
    red, green, blue = (rng.integers(60, 200) + rng.integers(-20, 20, 3)).tolist()
    stage = Stage([Model(floor, (red, green, blue)), *models(thing), *others])
    frame, index = replace(camera, sensor=sensor).capture(stage, seed=int(rng.integers(2**31)))
    return frame, index.astype(np.int32) - 1


def world_points(frame: Frame) -> np.ndarray:
    assert frame.camera_to_world is not None
    return transform(frame.camera_to_world.astype(np.float32), frame.points)
