"""What LEO's encoders are fed, in NumPy alone."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from leo_ros.models import points
from leo_ros.models.leo.config import LeoConfig, PointNetConfig
from leo_ros.perception.scene import Scene

IMAGE_SIZE = 224
NO_POSE = np.array([0, 0, 0, 0, 0, 0, 1], np.float32)
"""The agent's position and quaternion when a task gives none."""


def draw_points(available: int, count: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Indices of `count` points, repeating only if there are fewer. Repeatable without `rng`."""
    if rng is None:
        return _usual_draw(available, count)
    return rng.choice(available, count, replace=available < count)


@lru_cache(2048)
def _usual_draw(available: int, count: int) -> np.ndarray:
    drawn = draw_points(available, count, np.random.default_rng(0))
    drawn.flags.writeable = False
    return drawn


def object_cloud(xyz: np.ndarray, colors: np.ndarray | None, drawn: np.ndarray) -> np.ndarray:
    """(len(drawn), 6): xyz in the unit sphere, then uint8 colour as -1 to 1 (grey if None)."""
    cloud = np.zeros((len(drawn), 6), np.float32)
    cloud[:, :3] = points.unit_sphere(xyz.take(drawn, 0))[0]
    if colors is not None:
        cloud[:, 3:] = colors.take(drawn, 0) / 127.5 - 1
    return cloud


def object_location(xyz: np.ndarray) -> np.ndarray:
    """(6,): the mean of all an object's points, then their extent along each axis."""
    return np.concatenate([xyz.mean(0, dtype=np.float64), np.ptp(xyz, axis=0)]).astype(np.float32)


def scan_frame(scene: Scene) -> np.ndarray:
    """4x4 into a frame like the training scans': z up, the origin below the objects' middle."""
    transform = np.eye(4)
    transform[:3, :3] = scene.viewpoint[:3, :3].T
    if scene.objects:
        xyz = np.concatenate([item.points for item in scene.objects]) @ scene.viewpoint[:3, :3]
        low, high = xyz.min(0), xyz.max(0)
        transform[:3, 3] = -np.append((low + high)[:2] / 2, low[2])
    return transform


def agent_pose(viewpoint: np.ndarray) -> np.ndarray:
    """(7,): the position and heading of a level 4x4 pose in a frame with z up."""
    half = np.arctan2(viewpoint[1, 0], viewpoint[0, 0]) / 2
    return np.array([*viewpoint[:3, 3], 0, 0, np.sin(half), np.cos(half)], np.float32)


def scene_objects(
    scene: Scene, transform: np.ndarray, config: LeoConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Clouds and locations, moved by `transform`, of as many of the nearest objects as fit."""
    away = [np.linalg.norm(item.center - scene.viewpoint[:3, 3]) for item in scene.objects]
    kept = [scene.objects[i] for i in np.sort(np.argsort(away)[: config.scene.max_objects])]
    clouds = np.empty((len(kept), config.pointnet.points, 6), np.float32)
    locations = np.empty((len(kept), 6), np.float32)
    for i, item in enumerate(kept):
        xyz = item.points @ transform[:3, :3].T + transform[:3, 3]
        clouds[i] = object_cloud(xyz, item.colors, draw_points(len(xyz), config.pointnet.points))
        locations[i] = object_location(xyz)
    return clouds, locations


def group(clouds: np.ndarray, config: PointNetConfig) -> tuple[np.ndarray, ...]:
    """PointNet++'s arguments for (B, N, 6) clouds: them, then each stage's centres and balls."""
    arguments = [clouds]
    xyz = clouds[..., :3]
    for count, radius, size in zip(config.centres, config.radii, config.neighbours, strict=True):
        centres = points.farthest_points(xyz, count)
        arguments += [centres, points.ball_query(xyz, centres, radius, size)]
        xyz = points.gather(xyz, centres)
    return tuple(arguments)


def ego_image(rgb: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8 to the (3, 224, 224) float32 that the image encoder takes."""
    import cv2

    scaled = cv2.resize(rgb, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_LINEAR) / 255
    normalised = (scaled - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.ascontiguousarray(normalised.transpose(2, 0, 1), dtype=np.float32)
