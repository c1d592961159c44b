"""Crowded rooms, scanned as by a hand-held camera: noisy, warped, with holes and no ceiling."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from leo_ros.perception.voxels import voxelize
from leo_ros.sensors.frame import Frame
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.furniture import CATEGORIES, make_piece
from leo_ros.sim.house import Body, House, apart, ornament, slab

_HEIGHT = 2.6


def crowded_room(seed: int) -> House:
    """Furniture side by side along the walls, chairs pushed under a table, a door and pictures."""
    rng = np.random.default_rng([6, seed])
    size = rng.uniform((4.8, 4.4), (6.5, 5.5))
    paint = (int(rng.uniform(200, 230)), int(rng.uniform(200, 220)), int(rng.uniform(190, 215)))
    structure = [slab((140, 125, 110), (0, 0, -0.1), (*size, 0))]
    bodies: list[Body] = []
    for side, corner in enumerate(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size):
        yaw, length = (side + 1) * np.pi / 2, size[side % 2]
        wall = slab(paint, (-0.1, -length, 0), (0, 0, _HEIGHT))
        skirting = slab((235, 235, 230), (0, -length, 0), (0.02, 0, 0.09))
        structure += [each.put(corner, yaw) for each in (wall, skirting)]
        for body in _row(length, side == 0, rng):
            body = body.put(corner, yaw)
            if body.category == "picture" or all(apart(body.bounds, x.bounds) > 0 for x in bodies):
                bodies.append(body)
    table, *chairs = _dining_set(size / 2, rng)
    if all(apart(table.bounds, x.bounds) > 0 for x in bodies):
        free = [c for c in chairs if all(apart(c.bounds, x.bounds) > 0 for x in bodies)]
        bodies += [table, *free]
    tops = [body for body in bodies if body.category in ("table", "cabinet")]
    bodies += [ornament(top, rng) for top in tops]
    return House(size, bodies, structure, [np.array([(0, 0), size])])


def scan(house: House, seed: int = 0, voxel: float = 0.02) -> tuple[Frame, np.ndarray]:
    """One cloud at any yaw, with z nearly up, and the true body id of each point."""
    rng, clouds = np.random.default_rng(seed), []
    for low, high in house.rooms:
        for turn in np.arange(20) * 2.4:
            eye = np.append(low + (high - low) * rng.uniform(0.2, 0.8, 2), rng.uniform(1.4, 1.7))
            pose = look_at(
                eye, eye + np.array([np.cos(turn), np.sin(turn), -rng.uniform(0.2, 0.8)])
            )
            frame, index = Camera(pose, 256, 192, 1.3, 0.0015).capture(house.stage, seed=seed)
            assert frame.rgb is not None
            near = frame.valid & (frame.xyz[..., 2] < 3.5)
            points = frame.xyz[near] @ pose[:3, :3].T + eye + rng.normal(0, 0.005, 3)
            clouds.append(
                (points, frame.rgb[near] * rng.uniform(0.9, 1.1), house.owners[index[near]])
            )
    points, colors, ids = (np.concatenate(each) for each in zip(*clouds, strict=True))
    kept = voxelize(points, voxel)[1]
    kept = kept[points[kept, 2] < 2 + 0.15 * np.sin(3 * points[kept, :2].sum(axis=1))]
    holes = cKDTree(points[rng.choice(kept, 60 * len(house.rooms))])
    kept = kept[holes.query(points[kept], distance_upper_bound=0.12)[0] > 0.12]
    points = points[kept] + 0.015 * np.sin(1.5 * points[kept][:, [1, 0, 0]] + rng.uniform(0, 6, 3))
    pose = Rotation.from_euler("xyz", (*rng.normal(0, 0.005, 2), rng.uniform(0, 2 * np.pi)))
    cloud = pose.apply(points) + rng.uniform(-3, 3, 3)
    return Frame.from_cloud(cloud, colors[kept].clip(0, 255).astype(np.uint8)), ids[kept]


def _row(length: float, door: bool, rng: np.random.Generator) -> list[Body]:
    """Along a wall at x = 0, from y = 0 down. Half the neighbours touch."""
    row, y = [], 0.0
    if door:
        row, y = [Body("door", slab((150, 105, 65), (0, -1.8, 0), (0.03, -0.9, 2)).parts)], -1.9
    while True:
        category = str(rng.choice([*CATEGORIES, "chair", "chair", "table", "cabinet"]))
        for _ in range(rng.integers(1, 4) if category == "chair" else 1):
            piece = Body(category, make_piece(category, rng))
            low, high = piece.bounds
            y -= rng.uniform(0.005, 0.03) if rng.random() < 0.5 else rng.uniform(0.05, 0.4)
            if y - (high - low)[1] < -length:
                return row
            row.append(piece.put(np.array([rng.uniform(0.02, 0.08) - low[0], y - high[1]]), 0))
            if high[2] < 0.95 and high[1] > 0.4 and rng.random() < 0.5:
                canvas = slab(
                    (60, 90, int(rng.uniform(60, 200))), (0, y - 0.7, 1.25), (0.02, y - 0.1, 1.7)
                )
                row.append(Body("picture", canvas.parts))
            y -= (high - low)[1]


def _dining_set(middle: np.ndarray, rng: np.random.Generator) -> list[Body]:
    table = Body("table", make_piece("table", rng))
    depth, width, _ = np.ptp(table.bounds, axis=0)
    bodies, chair = [table.put(np.array([-depth / 2, 0]), 0)], make_piece("chair", rng)
    for yaw in (0, np.pi):
        for y in (-0.25, 0.25) if width > 1.15 else (0.0,):
            spot = np.array([-depth / 2 - rng.uniform(0.08, 0.35), y])
            tucked = Body("chair", chair).put(spot, rng.normal(0, 0.08))
            bodies.append(tucked.put(np.zeros(2), yaw))
    yaw = rng.uniform(0, np.pi)
    return [body.put(middle, yaw) for body in bodies]
