"""Parts that are not objects: noise, the room behind a table, and the robot's own arm."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import summarize
from leo_ros.perception.segmentation.arm import find_arm
from leo_ros.perception.segmentation.clearance import SURE
from leo_ros.perception.segmentation.parts import Parts
from leo_ros.perception.segmentation.structure import Structure
from leo_ros.perception.segmentation.surfels import Surfels

_NOISIEST = 0.012
"""Metres. A part that is noisier, and cut off by the image's edge too, is far background."""


def keep_objects(
    surfels: Surfels,
    parts: Parts,
    clearance: np.ndarray,
    structure: Structure,
    origin: np.ndarray | None,
) -> np.ndarray:
    """Which parts are objects. `origin` is that of the world, in the frame of the points."""
    values = np.column_stack([clearance, np.where(surfels.border, parts.points[:, 2], np.inf)])
    _, _, low, high = summarize(parts.labels, values, len(parts.size))
    keep = (parts.size >= parts.speck) & (parts.clearance > 1.3) & (high[:, 0] > SURE)
    keep &= (parts.noise < _NOISIEST) | (low[:, 1] == np.inf)
    if not structure.supports:
        return keep
    ground, centres = structure.supports[0], parts.centre @ structure.level
    heights = np.array([support.heights(centres) for support in structure.supports])
    foot = heights[0] - (parts.centre[:, 2] - parts.low[:, 2])
    keep &= heights.max(axis=0) > 0
    if structure.on_table:
        keep &= (foot > -0.04) & (heights[0] > 0) & ground.covers(centres, 0.12)
    for wall in structure.walls:  # stereo rounds off the corner where a wall meets the ground
        keep &= (
            (wall.heights(centres) > 0.08)
            | (heights[0] > 0.03)
            | (parts.thickness > 0.05)
            | (parts.clearance > 4)
        )
    cropped = low[:, 1] if surfels.camera else None
    base = None if origin is None else structure.level @ origin
    return keep & ~find_arm(parts, foot, low[:, 0] < 3, cropped, base)
