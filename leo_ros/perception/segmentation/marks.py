"""Things too flat for depth to show: parts of a support whose colour is not its own."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import (
    distance2,
    inline,
    kernel,
    number_sets,
    same_paint,
    summarize,
    unite,
)
from leo_ros.perception.segmentation.surfels import Surfels

_EDGE = 30
"""The step between neighbours, summed over the channels, that ends a region of one colour."""
_LARGEST = 0.6
"""Diagonal in metres. A larger region, such as a mat, is ground."""
_SMALLEST = 0.03
_LIFT = 0.4
"""A region whose mean clearance is well over this is not flat, whatever its single surfels say."""
_NEXT = 6
"""Spacings. Ground that is farther lies beyond an edge, or beyond a rim that gave no reading."""
_GAP = 0.035
"""Pieces of one colour this close together are one mark with something lying across it."""


def find_marks(
    surfels: Surfels, support: np.ndarray, raised: np.ndarray, clearance: np.ndarray, noisy: bool
) -> tuple[np.ndarray, ...]:
    """Sort the oddly coloured surfels of the supports.

    Returns their indices; for each, its mark from 0, or -1; whether it is instead the floor of a
    vessel, which raised surfels enclose; and whether it is the flank of a thing so low that only
    some of it stands clear of `noisy` depth.
    """
    if not support.any():
        return np.arange(0), np.arange(0), np.zeros(0, bool), np.zeros(0, bool)
    regions = _regions(surfels.colors, surfels.neighbours, support)
    ground = _ground(surfels, regions).take(regions)
    odd = _unexplained(surfels.colors, surfels.neighbours, support, ground)
    rest = np.flatnonzero(support & ~ground)
    lifted = np.bincount(regions[rest], clearance[rest] - _LIFT) > 2
    painted = odd.copy()
    odd[rest[lifted[regions[rest]]]] = True
    index = np.flatnonzero(odd)
    if not len(index):
        return index, index, index > 0, index > 0
    index = index[np.argsort(surfels.points[index, 0])]
    pieces, contacts = _pieces(
        surfels.points, surfels.colors, surfels.neighbours, surfels.spacing, index, odd, raised
    )
    values = np.c_[
        surfels.points[index],
        contacts,
        surfels.border[index],
        painted[index],
        clearance[index],
        surfels.colors[index],
    ].astype(np.float32)
    sizes, mean, low, high = summarize(pieces, values, pieces.max() + 1)
    on_ground, on_solid, on_gap, border, paint, lift = mean[:, 3:9].T
    on_raised = on_solid + on_gap
    length = np.linalg.norm(high[:, :3] - low[:, :3], axis=1)
    floor = (on_raised > 4 * on_ground) & (on_solid > 0)
    # Colour and depth never line up exactly, which leaves a thin fringe beside each object.
    fringe = (on_raised > 0.4 * on_ground) & (on_raised > 0.08)
    risen = noisy & (sizes >= 20) & (lift > 2 * _LIFT)
    flank = noisy & (on_solid > 0) & (sizes * (lift - _LIFT) > 1) & (risen | (paint > 0.3))
    # Too small to trust to colour or to noisy depth alone, as a die is, but shown by both.
    crumb = noisy & (sizes >= 5) & (lift > 1)
    mark = ~floor & ~flank & (length < _LARGEST)
    mark &= crumb | (~fringe & (sizes >= 30) & (length > _SMALLEST))
    speckled = on_ground > 0.72 * surfels.neighbours.shape[1]
    mark &= ~speckled & (border < 0.1 * on_ground + 1e-6) & (risen | (paint > 0.5))
    # A piece of ground, such as the corner of a mat, that an object cuts off from the rest.
    cut_off = np.flatnonzero(mark & (on_raised > 0) & (on_ground < 0.6))
    if len(cut_off):
        paints = surfels.colors[::50][ground[::50]]
        alike = np.abs(paints - mean[cut_off, None, 9:]).sum(axis=2) < _EDGE
        mark[cut_off] = alike.sum(axis=1) <= 0.01 * len(paints)
    return index, np.where(mark, np.cumsum(mark) - 1, -1)[pieces], floor[pieces], flank[pieces]


def _ground(surfels: Surfels, regions: np.ndarray) -> np.ndarray:
    """Which regions are the support's own surface. The last entry is for no region."""
    count = regions.max() + 2
    sizes, _, low, high = summarize(regions[::5].copy(), surfels.points[::5].copy(), count)
    long = np.linalg.norm((high - low).clip(0), axis=1) > _LARGEST
    cropped = np.bincount(regions[surfels.border & (regions >= 0)], minlength=count) > 12
    return (long & (sizes > 20)) | (cropped & (sizes > 12)) | (sizes >= max(0.5 * sizes.max(), 1))


@inline
def _step(colors: np.ndarray, i: int, j: int) -> np.integer:
    red = abs(np.int32(colors[i, 0]) - np.int32(colors[j, 0]))
    green = abs(np.int32(colors[i, 1]) - np.int32(colors[j, 1]))
    return red + green + abs(np.int32(colors[i, 2]) - np.int32(colors[j, 2]))


@kernel
def _regions(colors: np.ndarray, neighbours: np.ndarray, support: np.ndarray) -> np.ndarray:
    parent = np.arange(len(colors))
    for i in range(len(colors)):
        if not support[i]:
            parent[i] = -1
            continue
        for k in range(neighbours.shape[1]):
            j = neighbours[i, k]
            if 0 <= j < i and parent[j] != parent[i] and support[j] and _step(colors, i, j) < _EDGE:
                unite(parent, i, j)
    return number_sets(parent)


@kernel
def _unexplained(
    colors: np.ndarray, neighbours: np.ndarray, support: np.ndarray, ground: np.ndarray
) -> np.ndarray:
    """Support surfels that are not the nearest ground in other light.

    The ground's colour first floods through whatever it explains, such as shadows, and then
    across everything else, to reach islands such as the inside of an outline.
    """
    odd = support & ~ground
    source = np.full(len(colors), -1, np.int32)
    queue = np.empty(len(colors), np.int32)
    end = 0
    for i in range(len(colors)):
        if ground[i]:
            source[i] = i
    for i in range(len(colors)):
        if not ground[i]:
            for k in range(neighbours.shape[1]):
                j = neighbours[i, k]
                if j >= 0 and source[j] == j:
                    # A few steps further in, the ground is clear of the blur at its edge.
                    inner = j
                    for _ in range(3):
                        if neighbours[inner, k] >= 0 and ground[neighbours[inner, k]]:
                            inner = neighbours[inner, k]
                    source[j], queue[end] = inner if inner != j else -2 - j, j
                    end += 1
    for crossing in range(2):
        at = 0
        while at < end:
            i = queue[at]
            at += 1
            origin = source[i] if source[i] >= 0 else i
            for k in range(neighbours.shape[1]):
                j = neighbours[i, k]
                if j >= 0 and source[j] == -1:
                    explained = support[j] and (
                        _step(colors, j, origin) < 2 * _EDGE
                        or same_paint(colors, j, colors, origin, 0.36, 1.18)
                    )
                    if explained or crossing:
                        source[j], queue[end] = origin, j
                        odd[j] &= not explained
                        end += 1
    for i in range(len(colors)):
        odd[i] &= source[i] != -1
    return odd


@kernel
def _pieces(
    points: np.ndarray,
    colors: np.ndarray,
    neighbours: np.ndarray,
    spacing: np.ndarray,
    index: np.ndarray,
    odd: np.ndarray,
    raised: np.ndarray,
) -> tuple:
    """Connected odd surfels, and how many ground, raised and distant neighbours each one has.

    `index` lists them in order of x.
    """
    parent = np.arange(len(index))
    contacts = np.zeros((len(index), 3), np.float32)
    slot = np.empty(len(points), np.int32)
    for a in range(len(index)):
        slot[index[a]] = a
    for a in range(len(index)):
        for j in neighbours[index[a]]:
            if j >= 0 and odd[j]:
                unite(parent, a, slot[j])
            elif j >= 0:
                apart = distance2(points, index[a], j) > (_NEXT * spacing[j]) ** 2
                contacts[a, 1 if raised[j] else 2 if apart else 0] += 1
    rim = np.flatnonzero(contacts[:, 0])
    if len(rim) < 4000:  # more is a patterned cloth, with nothing to complete
        for m in range(len(rim)):
            for n in range(m - 1, -1, -1):
                i, j = index[rim[m]], index[rim[n]]
                if points[i, 0] - points[j, 0] > _GAP:
                    break
                if distance2(points, i, j) < _GAP**2 and _step(colors, i, j) < _EDGE:
                    unite(parent, rim[m], rim[n])
    return number_sets(parent), contacts
