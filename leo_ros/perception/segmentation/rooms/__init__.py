"""Furniture, fittings and what stands on furniture, where a frame shows a room."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.pinhole import Pinhole
from leo_ros.perception.segmentation.rooms.floor import find_floor, find_up, flatten, may_be_room
from leo_ros.perception.segmentation.rooms.pieces import find_pieces
from leo_ros.perception.segmentation.rooms.samples import Samples, from_image, from_scan
from leo_ros.perception.segmentation.rooms.walls import (
    OVERHEAD,
    Panel,
    find_fittings,
    find_walls,
    is_built_in,
    on_wall,
    within,
)
from leo_ros.perception.segmentation.surface import level_axes
from leo_ros.sensors.frame import Frame

FURNITURE, RIDER, FITTING = range(3)
"""An instance stands on the floor, stands on another, or is flush with a wall."""
_MOST_INSTANCES = 1000


@dataclass(frozen=True, eq=False)
class Room:
    """Lengths are along the map's level axes."""

    ids: np.ndarray
    level: np.ndarray
    """Rows: two horizontal directions and up, in the sensor's frame."""
    floor: float
    walls: list[Panel]
    kinds: list[int]
    """By instance, from 0."""
    noise: float = 0.0
    """As `Samples.noise`."""


def find_room(
    frame: Frame, camera: Pinhole | None, ignore: np.ndarray | None, floor: float | None
) -> Room | None:
    """None unless the frame shows a room. `floor` is its height in earlier posed frames."""
    if not may_be_room(frame, camera):
        return None
    usable = frame.valid if ignore is None else frame.valid & ~ignore
    if (camera is None or floor is None) and np.count_nonzero(usable) < 1000:
        return None
    samples = from_image(frame, camera, ignore) if camera else from_scan(frame, ignore)
    pose = frame.camera_to_world
    if len(samples.points) < 200:
        nothing = np.zeros(frame.shape, np.int32)
        return (
            None if floor is None or pose is None else Room(nothing, pose[:3, :3], floor, [], [0])
        )
    level = level_axes(find_up(samples, camera)) if pose is None else pose[:3, :3]
    shift = np.zeros(3) if pose is None else pose[:3, 3]
    turn = level.T.astype(np.float32)
    samples.points = samples.points @ turn + shift.astype(np.float32)
    samples.normals = samples.normals @ turn
    samples.eye = None if samples.eye is None else level @ samples.eye + shift
    floor = find_floor(samples, None if pose is None else floor, pose is not None)
    if floor is None:
        return None
    loose = ~flatten(samples, floor) & ~_ceiling(samples)
    (walls, fronts), found = find_walls(samples), []
    built_in = [wall for wall in walls if is_built_in(wall, walls, samples)]
    walls = [wall for wall in walls if wall not in built_in]
    for wall in walls:
        own = on_wall(samples, wall) & loose
        for index in find_fittings(samples, wall, own, loose):
            found.append((index, FITTING))
            loose[index] = False
        loose &= ~own
    tall = [(p, depth, FURNITURE) for p, depth in fronts if camera is None and p.top > 1.6]
    for front, depth, kind in [*((p, 0.2, FITTING) for p in reversed(built_in)), *tall]:
        own = within(front, depth, samples.points) & loose
        if own.sum() > 50:
            found.append((np.flatnonzero(own), kind))
            loose &= ~own
    for piece in find_pieces(samples, loose & (samples.points[:, 2] < OVERHEAD + 0.1)):
        if piece.rides or piece.low[2] < OVERHEAD - 0.2:
            found.append((piece.index, RIDER if piece.rides else FURNITURE))
    found = sorted(found, key=lambda each: -len(each[0]))[:_MOST_INSTANCES]
    labels = np.zeros(len(loose), np.int32)
    for number, (index, _) in enumerate(found, 1):
        labels[index] = number
    kinds = [0, *(kind for _, kind in found)]
    return Room(samples.spread(labels), level, floor, walls, kinds, samples.noise)


def _ceiling(samples: Samples) -> np.ndarray:
    height = samples.points[:, 2]
    level = height[(height > OVERHEAD) & (np.abs(samples.normals[:, 2]) > 0.9)]
    if len(level) < 0.02 * len(height):
        return np.zeros(len(height), bool)
    return height > np.median(level) - 0.1 - samples.slack
