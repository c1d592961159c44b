"""What happens where two patches meet."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.perception.kernels import distance2, dot, kernel, offset, same_paint
from leo_ros.perception.segmentation.patches import Patches
from leo_ros.perception.segmentation.surfels import Surfels

TOUCH, CREASE, ALIKE, HIDES, HIDDEN = range(5)


@dataclass(frozen=True, eq=False)
class Seams:
    """One row for each ordered pair of neighbouring patches, or groups of them."""

    first: np.ndarray
    second: np.ndarray
    counts: np.ndarray
    """Links between the two by kind. TOUCH: close in space. CREASE: close, and on both planes.
    ALIKE: close, and of one colour. HIDES, HIDDEN: apart, with the first in front or behind."""

    def between(self, groups: np.ndarray) -> Seams:
        """The seams between groups, given each patch's group."""
        return _tally(groups[self.first], groups[self.second], self.counts)


def find_seams(surfels: Surfels, patches: Patches) -> Seams:
    return _tally(
        *_classify(
            surfels.points,
            surfels.colors,
            surfels.neighbours,
            surfels.spacing,
            patches.noise,
            patches.reach,
            patches.labels,
            patches.planes,
            surfels.camera is None,
        )
    )


def _tally(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> Seams:
    return Seams(*_sum_pairs(first, second, counts))


@kernel
def _sum_pairs(first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> tuple:
    size = 1
    for e in range(len(first)):
        size = max(size, first[e] + 1)
    head, chain = np.full(size, -1), np.empty(len(first), np.int64)
    a, b, sums = np.empty_like(first), np.empty_like(second), np.zeros_like(counts)
    total = 0
    for e in range(len(first)):
        if first[e] == second[e]:
            continue
        row = head[first[e]]
        while row >= 0 and b[row] != second[e]:
            row = chain[row]
        if row < 0:
            row, total = total, total + 1
            a[row], b[row], chain[row] = first[e], second[e], head[first[e]]
            head[first[e]] = row
        for c in range(counts.shape[1]):
            sums[row, c] += counts[e, c]
    return a[:total], b[:total], sums[:total]


@kernel
def _classify(
    points: np.ndarray,
    colors: np.ndarray,
    neighbours: np.ndarray,
    spacing: np.ndarray,
    noise: np.ndarray,
    reach: np.ndarray,
    labels: np.ndarray,
    planes: np.ndarray,
    one_way: bool,
) -> tuple:
    first, second = np.empty(2 * neighbours.size, np.int64), np.empty(2 * neighbours.size, np.int64)
    counts = np.empty((2 * neighbours.size, 5), np.int32)
    e = 0
    for i in range(len(points)):
        for k in range(neighbours.shape[1]):
            j = np.int64(neighbours[i, k])
            if j < 0 or labels[j] == labels[i] or (j < i and not one_way):
                continue
            a, b = labels[i], labels[j]
            gap2 = distance2(points, i, j)
            apart = max(abs(offset(planes, a, points, j)), abs(offset(planes, b, points, i)))
            flat = dot(planes, a, planes, a) > 0 and dot(planes, b, planes, b) > 0
            crease = flat and apart < 1.3 * spacing[i] + 3 * noise[i] and gap2 < 6 * reach[i] ** 2
            touch = crease or gap2 < reach[i] ** 2
            alike = touch and same_paint(colors, i, colors, j, 0.55, 1.8)
            for near, far in ((i, j), (j, i)):
                first[e], second[e] = labels[near], labels[far]
                counts[e, TOUCH], counts[e, CREASE], counts[e, ALIKE] = touch, crease, alike
                counts[e, HIDES] = not (touch or one_way) and spacing[near] < spacing[far]
                counts[e, HIDDEN] = not (touch or one_way) and spacing[near] > spacing[far]
                e += 1
    return first[:e], second[:e], counts[:e]


def find_bridges(surfels: Surfels, patches: Patches) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of patches on one plane, once for each image row or column that runs from one to the
    other behind a nearer object or across a hole."""
    return _bridges(
        surfels.points,
        surfels.neighbours,
        patches.noise,
        patches.reach,
        patches.labels,
        patches.planes,
    )


@kernel
def _bridges(
    points: np.ndarray,
    neighbours: np.ndarray,
    noise: np.ndarray,
    reach: np.ndarray,
    labels: np.ndarray,
    planes: np.ndarray,
) -> tuple:
    first, second = np.empty(2 * len(points), np.int64), np.empty(2 * len(points), np.int64)
    count = 0
    for i in range(len(points)):
        a = labels[i]
        for k in (1, 3):
            last, j = np.int64(i), neighbours[i, k]
            jumps, hidden = 0, False
            for _ in range(70):
                if j < 0 or labels[j] == a:
                    break
                b, span = labels[j], np.sqrt(distance2(points, i, j))
                slack = 2 * noise[j] + 0.04 * span
                height = offset(planes, a, points, j)
                jumps += distance2(points, last, j) > reach[j] ** 2
                if abs(height) < slack and dot(planes, a, planes, b) > 0.97:
                    if jumps > hidden and abs(offset(planes, b, points, i)) < slack:
                        first[count], second[count] = a, b
                        count += 1
                    break
                if height <= -slack - 0.1 * reach[j] or height == 0:
                    break
                hidden |= height > reach[j]
                last, j = np.int64(j), neighbours[j, k]
    return first[:count], second[:count]
