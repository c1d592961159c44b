"""What LEO's encoders are fed, in NumPy alone."""

from __future__ import annotations

import numpy as np

from leo_ros.models import points
from leo_ros.models.leo.config import PointNetConfig

IMAGE_SIZE = 224
NO_POSE = np.array([0, 0, 0, 0, 0, 0, 1], np.float32)
"""The agent's position and quaternion when a task gives none."""


def draw_points(available: int, count: int, rng: np.random.Generator | None = None) -> np.ndarray:
    """Indices of `count` points, repeating only if there are fewer. Repeatable without `rng`."""
    return (rng or np.random.default_rng(0)).choice(available, count, replace=available < count)


def object_cloud(xyz: np.ndarray, colors: np.ndarray | None, drawn: np.ndarray) -> np.ndarray:
    """(len(drawn), 6): xyz in the unit sphere, then uint8 colour as -1 to 1 (grey if None)."""
    cloud = np.zeros((len(drawn), 6), np.float32)
    cloud[:, :3] = points.unit_sphere(xyz[drawn])[0]
    if colors is not None:
        cloud[:, 3:] = colors[drawn] / 127.5 - 1
    return cloud


def object_location(xyz: np.ndarray) -> np.ndarray:
    """(6,): the mean of all an object's points, then their extent along each axis."""
    return np.concatenate([xyz.mean(0, dtype=np.float64), np.ptp(xyz, axis=0)]).astype(np.float32)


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
