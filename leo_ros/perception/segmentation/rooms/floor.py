"""Whether a frame shows a room, which way is up in it, and where its floor is."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.pinhole import Pinhole
from leo_ros.perception.segmentation.grid import depth_image
from leo_ros.perception.segmentation.rooms.samples import Samples
from leo_ros.sensors.frame import Frame

_STEEPEST = np.sin(np.radians(28))
"""A camera that looks down more steeply is looking at something, not across a room."""
_LEVEL = 0.9


def may_be_room(frame: Frame, camera: Pinhole | None) -> bool:
    """A test that is cheap enough for every frame of a tabletop."""
    pose = frame.camera_to_world
    if camera and pose is not None:
        return bool(abs(pose[2, :3] @ camera.axes[2]) < _STEEPEST)
    if camera:
        depth = depth_image(frame, camera)[::8, ::8]
        return bool((depth > 2.5).sum() > 0.4 * (depth > 0).sum())
    points = frame.xyz.reshape(-1, 3)
    points = points[:: len(points) // 5000 + 1]
    points = points[np.isfinite(points[:, 2])]
    if len(points) < 1000:
        return False
    points = points if pose is None else points @ pose[:3, :3].T
    x, y, z = np.ptp(np.percentile(points, (1, 99), axis=0), axis=0)
    return bool(min(x, y) > 1.2 and max(x, y) < 60 and 0.8 < z < 6)


def find_up(samples: Samples, camera: Pinhole | None) -> np.ndarray:
    """Without a pose: z for a scan, else along level surfaces and across upright ones."""
    if camera is None:
        return np.array([0.0, 0.0, 1.0])
    up, normals = -camera.axes[1], samples.normals[::3].astype(float)
    for limit in (0.55, 0.45, 0.35, 0.25, 0.25, 0.2):
        cosine = normals @ up
        level, upright = normals[cosine**2 > 1 - limit**2], normals[np.abs(cosine) < limit]
        scatter = level.T @ level - upright.T @ upright + 5 * np.outer(up, up)
        best = np.linalg.eigh(scatter)[1][:, -1]
        up = best * np.sign(best @ up)
    return up


def find_floor(samples: Samples, known: float | None, posed: bool) -> float | None:
    """The floor's height among levelled samples, or None if they are not of a room.

    `known` is the floor of earlier frames, which holds while none is in view.
    """
    z, eye = samples.points[:, 2], samples.eye
    level = samples.normals[:, 2] > _LEVEL if eye is not None else samples.normals[:, 2] ** 2 > 0.8
    heights, floor = np.sort(z[level]), None
    counts = np.searchsorted(heights, heights + 0.08) - np.arange(len(heights))
    ample = np.flatnonzero(counts > max(0.01 * len(z), 0.1 * counts.max(initial=0)))
    if len(ample):
        floor = float(
            np.median(heights[ample[0] :][heights[ample[0] :] < heights[ample[0]] + 0.16])
        )
        floor = floor if (z < floor - 0.15 - samples.slack).mean() < 0.03 else None
    if known is not None:
        return floor if floor is not None and floor < known + 0.12 else known
    if eye is None:
        return floor if floor is not None and _is_scanned_room(samples, level, floor) else None
    reach = np.hypot(*(samples.points[:, :2] - eye[:2]).T)
    if floor is None:  # REP 105 puts a base's floor at 0
        standing = posed and 0.7 < eye[2] < 2 and (z < -0.15).mean() < 0.01
        return 0.0 if standing and level.mean() < 0.15 else None
    ground = level & (np.abs(z - floor) < 0.08)
    if (level & (z > floor + 0.3) & (reach < 1.5)).mean() > 0.2:  # at a table
        return None
    far = (reach[ground] > 2).mean() > 0.05 and (z > floor + 0.6).mean() > 0.05
    return floor if far or (eye[2] - floor > 0.7 and (z > floor + 0.9).mean() > 0.1) else None


def _is_scanned_room(samples: Samples, level: np.ndarray, floor: float) -> bool:
    """Whether a cloud has a floor with high things on it, and is not mostly one table."""
    height = samples.points[:, 2] - floor
    ground, high = samples.points[level & (np.abs(height) < 0.08), :2], height > 0.85
    if len(ground) < 50 or high.mean() < 0.05:
        return False
    if np.ptp(np.percentile(ground, (2, 98), axis=0), axis=0).max() < 1:
        return False
    bearings = np.arctan2(*(samples.points[high, :2] - np.median(ground, axis=0)).T)
    sectors = np.histogram(bearings, 12, (-np.pi, np.pi))[0]
    enclosed = (sectors > 0.015 * high.sum()).sum() >= 9
    return bool(enclosed or samples.spread(level & (height > 0.3) & (height < 1.2)).mean() < 0.2)


def flatten(samples: Samples, floor: float) -> np.ndarray:
    """Make z the height over the floor, which may slope a little. Returns what is floor."""
    points, level = samples.points, np.abs(samples.normals[:, 2]) > _LEVEL
    points[:, 2] -= floor
    ground = points[level & (np.abs(points[:, 2]) < 0.2)]
    ground = ground[:: len(ground) // 1000 + 1].astype(float)
    plane = np.zeros(3)
    if len(ground) > 50:
        middle = ground[:, :2].mean(axis=0)
        terms = np.c_[ground[:, :2] - middle, np.ones(len(ground))]
        for limit in (0.08, 0.05, 0.03):
            near = np.abs(ground[:, 2] - terms @ plane) < limit
            stiff = terms[near].T @ terms[near] + np.diag([5, 5, 1])
            plane = np.linalg.solve(stiff, terms[near].T @ ground[near, 2])
        points[:, 2] -= points[:, :2] @ plane[:2].astype(np.float32) + plane[2] - middle @ plane[:2]
    if samples.eye is not None:
        samples.eye = samples.eye - (0, 0, floor + plane[2])
    height = points[:, 2]
    return (height < 0.025 + 0.4 * samples.slack) | (level & (height < 0.05 + samples.slack))
