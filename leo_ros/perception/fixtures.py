"""Cuts a frame into whole pieces of furniture and appliances, with all their points.

The segmenter parts an open door from its cabinet, and takes a wardrobe's face for a wall. Here only
floors, tables and walls that reach beyond what stands before them are removed; what then touches
is one thing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.kernels import components, fit_plane
from leo_ros.perception.keyframes import Keyframe
from leo_ros.perception.oriented import rigid, transform
from leo_ros.perception.squaring import upright
from leo_ros.perception.voxels import voxelize

FEWEST_POINTS = 200
MOST_FIXTURES = 24
RANGE = 5.0
"""Metres from a camera. Farther off, its noise is larger than a handle."""
LONGEST = 3.0
"""Metres. Something longer that stands in a scene is looked at in overlapping stretches."""
_MOST_POINTS, _SAMPLE = 1_500_000, 6000
_SMALLEST = 0.1


@dataclass(frozen=True, eq=False)
class Fixture:
    """In a level frame, which `to_map` leads out of."""

    points: np.ndarray
    colors: np.ndarray | None
    eye: np.ndarray | None
    to_map: np.ndarray


def find_fixtures(keyframe: Keyframe) -> list[Fixture]:
    """Largest first. A cloud of one object, with nothing round it, is one fixture as it is."""
    frame, pose = keyframe.frame, keyframe.frame.camera_to_world
    usable = (
        frame.valid if keyframe.ignore is None else frame.valid & (np.asarray(keyframe.ignore) == 0)
    )
    rows = np.flatnonzero(usable)
    rows = rows[:: len(rows) // _MOST_POINTS + 1]
    if len(rows) < FEWEST_POINTS:
        return []
    points = frame.xyz.reshape(-1, 3).take(rows, 0)
    colors = None if frame.rgb is None else frame.rgb.reshape(-1, 3).take(rows, 0)
    to_map, bare = keyframe.viewpoint, pose is None and len(frame.shape) == 1
    to_level = np.linalg.inv(to_map) @ (np.eye(4) if pose is None else pose)
    level, eye = transform(to_level.astype(np.float32), points), None if bare else np.zeros(3)
    loose = _off_structure(level, eye)
    if loose is None:
        level, to_map = (points, np.eye(4)) if bare else (level, to_map)
        # With no pose and no floor, only the object itself shows which way is up.
        axes = upright(level) if pose is None else np.eye(3)
        return [Fixture(level @ axes.astype(np.float32), colors, eye, to_map @ rigid(axes))]
    if eye is not None and len(frame.shape) == 2:
        loose &= np.einsum("ij,ij->i", level[:, :2], level[:, :2]) < RANGE**2
    groups = sorted(_touching(level, np.flatnonzero(loose), eye), key=len, reverse=True)
    return [
        Fixture(level.take(own, 0), None if colors is None else colors.take(own, 0), eye, to_map)
        for own in groups[:MOST_FIXTURES]
    ]


def _off_structure(points: np.ndarray, eye: np.ndarray | None) -> np.ndarray | None:
    """Which points lie on no floor, table, wall or ceiling. None if there is no such thing."""
    sample = points[np.random.default_rng(0).integers(len(points), size=_SAMPLE)]
    size = float(np.linalg.norm(np.ptp(np.percentile(sample, (2, 98), axis=0), axis=0)))

    def slack(of: np.ndarray) -> np.ndarray | float:
        if eye is None:
            return min(0.006 * size, 0.04)
        return np.float32(0.006) + np.float32(0.008) * np.einsum("ij,ij->i", of, of).clip(0, 12)

    planes, rest = _planes(sample, slack(sample)), np.ones(len(sample), bool)
    loose, room = None, eye is None and _is_room(sample, planes)
    # A floor shows as one only once the walls are gone, and the other way round.
    for _ in range(2):
        for plane, own in planes:
            if abs(plane[2]) < 0.95 and eye is None and loose is None:
                continue  # A cloud with no floor has no wall.
            if (own & rest).sum() > 0.5 * own.sum() and _is_structure(
                sample, plane, own, rest & ~own, eye, room
            ):
                rest &= ~own
                off = np.abs(points @ plane[:3].astype(np.float32) + plane[3]) > slack(points)
                loose = off if loose is None else loose & off
    return loose


def _planes(sample: np.ndarray, slack: np.ndarray | float) -> list[tuple[np.ndarray, np.ndarray]]:
    """The large level and upright planes, each with a mask of its points."""
    rng, free, found = np.random.default_rng(0), np.ones(len(sample), bool), []
    for _ in range(9):
        rows = np.flatnonzero(free)
        if len(rows) < 0.03 * len(sample):
            break
        a, b = sample[rng.choice(rows, (2, 96))]
        normals = np.cross(b - a, (0, 0, 1))
        normals[::3] = 0, 0, 1
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        near = slack > np.abs(sample @ normals.T - (a * normals).sum(1)).T
        own, plane = near[((near & free).sum(1) * normals.any(1)).argmax()] & free, np.zeros((1, 4))
        for _ in range(4):
            fit_plane(sample, np.flatnonzero(own), plane, 0)
            own = (np.abs(sample @ plane[0, :3] + plane[0, 3]) < slack) & free
        if own.sum() < 0.03 * len(sample):
            break
        found.append((plane[0], own))
        free &= ~own
    return found


def _is_room(sample: np.ndarray, planes: list[tuple[np.ndarray, np.ndarray]]) -> bool:
    """A scan with a level plane wider each way than any furniture is deep."""
    return any(abs(plane[2]) > 0.95 and min(_sides(sample[own, :2])) > 2.2 for plane, own in planes)


def _sides(flat: np.ndarray) -> Sequence[float]:
    return cv2.minAreaRect(flat.astype(np.float32))[1]


def _is_structure(
    sample: np.ndarray,
    plane: np.ndarray,
    own: np.ndarray,
    rest: np.ndarray,
    eye: np.ndarray | None,
    room: bool,
) -> bool:
    level = abs(plane[2]) > 0.95
    if not level and abs(plane[2]) > 0.2:
        return False
    height = sample @ plane[:3] + plane[3]
    inward = (
        plane[2] if level else np.median(height[rest]) if eye is None and rest.any() else plane[3]
    )
    height *= np.copysign(1, inward)
    if level:
        flat = sample[:, :2]
        if min(_sides(flat[own])) > (2.2 if eye is None else 1.2):
            return True
        low, high = flat[own].min(0) - 0.03, flat[own].max(0) + 0.03
        under = rest & (height < 0) & ((flat > low) & (flat < high)).all(1)
        if under.sum() > 0.35 * own.sum():  # It is the top of something.
            return False
    else:
        flat = np.c_[sample[:, :2] @ (plane[1], -plane[0]), sample[:, 2]]
        if (height[rest] < -0.1).sum() > 0.1 * own.sum() and not room:
            return False
    low, high = np.percentile(flat[own], (1, 99), axis=0)
    if room:
        return not level and min(high - low) > 1.5 and (height[rest] < -0.1).mean() < 0.25
    before = flat[
        rest & (height > (0.03 if level else np.clip(0.06 * (high - low)[0], 0.05, 0.12)))
    ]
    if len(before) < 0.01 * len(sample):
        return False
    # What stands on a floor or before a wall covers little of it, and leaves it free on two sides.
    least, most = np.percentile(before, (5, 95), axis=0)
    covered = np.prod(_sides(before[((before >= least) & (before <= most)).all(1)]))
    spare = np.minimum(least - low, high - most) > 0.1 * (most - least)
    if level:
        return bool(spare.any() and covered < 0.4 * np.prod(_sides(flat[own])) and own.mean() > 0.2)
    thick = len(before) > 0.25 * own.sum() or (high - low)[0] > LONGEST
    width = (high - low)[0]
    return bool(thick and width > (1.5 if width > 1.2 else 2.5) * (most - least)[0])


def _touching(points: np.ndarray, rows: np.ndarray, eye: np.ndarray | None) -> Iterator[np.ndarray]:
    if not len(rows):
        return
    some = points[rows[:: len(rows) // 2000 + 1]]
    away = np.linalg.norm(some - (np.median(some, axis=0) if eye is None else eye), axis=1)
    voxel = float(np.clip(0.02 * np.median(away), 0.008, 0.04))
    owner, first = voxelize(points.take(rows, 0), voxel)
    pairs = cKDTree(points[rows[first]]).query_pairs(2.2 * voxel, output_type="ndarray")
    labels = components(len(first), pairs[:, 0].copy(), pairs[:, 1].copy())[owner]
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    ends = counts.cumsum()
    groups: list[tuple[np.ndarray, np.ndarray, list[np.ndarray]]] = []
    for label in np.argsort(-counts)[: 4 * MOST_FIXTURES]:
        own = rows[order[ends[label] - counts[label] : ends[label]]]
        some = points[own[:: len(own) // 500 + 1]]
        # A raised lid, or a far leg, touches nothing that is in view.
        host = next(
            (x for low, high, x in groups if ((some > low) & (some < high)).all(1).mean() > 0.8),
            None,
        )
        if host is not None:
            host.append(own)
        elif len(own) >= FEWEST_POINTS:
            spans = np.ptp(some, axis=0)
            spare = min(spans.max(), 1) * np.array([0.1, 0.1, 0.35])
            groups.append((some.min(0) - spare, some.max(0) + spare, [own]))
    for *_, members in groups:
        yield from _stretches(points, np.concatenate(members))


def _stretches(points: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    spans = np.ptp(points[rows[:: len(rows) // 2000 + 1]], axis=0)
    if len(rows) < FEWEST_POINTS or spans.max() < _SMALLEST:
        return
    if spans[:2].max() <= LONGEST:
        yield rows
        return
    along = points[rows, spans[:2].argmax()]
    share = (along - along.min()) / np.ptp(along)
    yield from _stretches(points, rows[share < 0.6])
    yield from _stretches(points, rows[share > 0.4])
