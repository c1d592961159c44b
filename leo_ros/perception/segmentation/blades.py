"""The blade of a tool whose handle alone shows in noisy depth."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import distance2, inline, kernel, summarize
from leo_ros.perception.segmentation.clearance import LOW
from leo_ros.perception.segmentation.surfels import Surfels

_SHORTEST, _LONGEST = 0.05, 0.16
_REACH = 0.2
"""From a handle's middle. A streak that goes on farther is a shadow or a seam."""
_CONTRAST = 24
"""Against the support, summed over the channels. Dull metal differs no more than a shadow does."""


def add_blades(
    surfels: Surfels, labels: np.ndarray, support: np.ndarray, clearance: np.ndarray
) -> None:
    """Extend each low, slim object, in place, over any streak on the support that continues it.

    So low a thing casts no shadow that would make it much longer.
    """
    if not len(index := np.flatnonzero(labels)):
        return
    owners = labels[index].astype(np.int64)
    values = np.column_stack(
        [surfels.points.take(index, axis=0), clearance[index], surfels.spacing[index] ** 2]
    )
    sizes, mean, low, high = summarize(owners, values, owners.max() + 1)
    length = np.linalg.norm((high[:, :3] - low[:, :3]).clip(0), axis=1)
    slim = (length > _SHORTEST) & (length < _LONGEST) & (2.5 * sizes * mean[:, 4] < length**2)
    changed = False
    for label in np.flatnonzero(slim & (high[:, 3] < LOW)):
        own, centre = index[owners == label], mean[label, :3].astype(np.float32)
        bare, away = _around(surfels.points, support, labels, label, centre)
        own = own[labels[own] == label]
        if not (len(own) and (close := bare[away < length[label]]).size):
            continue
        ground = np.median(surfels.colors.take(close, axis=0), axis=0)
        gap = 3.5 * np.sqrt(mean[label, 4])  # In places the metal is just as bright as the support.
        streaks = np.flatnonzero(_contrasting(surfels.colors, bare, ground))
        streaks, most = streaks[np.argsort(away[streaks])], 4 * sizes[label]
        free = bare[streaks], away[streaks]
        whole, farthest = _follow(surfels.points, own, *free, centre, gap, most)
        if 0.75 * length[label] < farthest < 0.95 * _REACH and len(whole) < most:
            labels[whole] = label
            changed = True
    if changed:  # A blade may have been a mark of its own.
        labels[:] = np.cumsum(np.r_[0, np.bincount(labels)[1:] > 0])[labels]


def warm_up() -> None:
    """Loads the kernels, by way of a handle and some ground in a row."""
    points = np.linspace((0, 0, 0), (0.11, 0, 0), 12, dtype=np.float32)
    labels, small = (np.arange(12) < 8).astype(np.int32), np.full(12, 0.001, np.float32)
    surfels = Surfels(points, np.zeros((12, 3), np.uint8), labels[:, None], small, labels < 0, None)
    add_blades(surfels, labels, labels == 0, small)


@inline
def _away(points: np.ndarray, i: int, centre: np.ndarray) -> float:
    x, y, z = points[i, 0] - centre[0], points[i, 1] - centre[1], points[i, 2] - centre[2]
    return np.sqrt(x * x + y * y + z * z)


@kernel
def _around(
    points: np.ndarray, support: np.ndarray, labels: np.ndarray, label: int, centre: np.ndarray
) -> tuple:
    """The support's surfels within reach, but for the handle's own, and how far each is."""
    found, away, count = np.empty(len(points), np.int64), np.empty(len(points), np.float32), 0
    for i in range(len(points)):
        if support[i]:
            found[count], away[count] = i, _away(points, i, centre)
            count += (away[count] < _REACH) & (labels[i] != label)
    return found[:count], away[:count]


@kernel
def _contrasting(colors: np.ndarray, index: np.ndarray, ground: np.ndarray) -> np.ndarray:
    stands_out = np.empty(len(index), np.bool_)
    for k, i in enumerate(index):
        red, green = abs(colors[i, 0] - ground[0]), abs(colors[i, 1] - ground[1])
        stands_out[k] = red + green + abs(colors[i, 2] - ground[2]) > _CONTRAST
    return stands_out


@kernel
def _follow(
    points: np.ndarray,
    own: np.ndarray,
    free: np.ndarray,
    away: np.ndarray,
    centre: np.ndarray,
    gap: float,
    most: int,
) -> tuple:
    """`own` with those of `free` that steps of `gap` reach, and how far the farthest is.

    It gives up at `most` surfels. `free` is in the order of `away`, its distances from `centre`.
    """
    whole, taken = np.empty(len(own) + len(free), np.int64), np.zeros(len(free), np.bool_)
    for k in range(len(own)):
        whole[k] = own[k]
    at, end, farthest = 0, len(own), 0.0
    while at < end < most:
        i, ring = whole[at], _away(points, whole[at], centre)
        at, farthest = at + 1, max(farthest, ring)
        for k in range(np.searchsorted(away, ring - 1.01 * gap), len(free)):
            if away[k] > ring + 1.01 * gap:
                break
            if not taken[k] and distance2(points, i, free[k]) <= gap * gap:
                whole[end], taken[k] = free[k], True
                end += 1
    return whole[:end], farthest
