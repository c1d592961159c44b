"""Upright cuts between pieces of furniture that touch."""

from __future__ import annotations

import cv2
import numpy as np

from leo_ros.perception.kernels import kernel

_SLAB, _CELL = 0.04, 0.06
_UNLIKE, _SURE = 0.12, 1.1
_NARROWEST = 7
"""Slabs in a piece that is cut off."""
_CHAIR = 0.48


def cut(points: np.ndarray, colors: np.ndarray, scan: bool) -> np.ndarray:
    """A part number from 1 for each point of a clump.

    An image shows necks where there are none, so there the two sides must differ in colour.
    """
    whole, heights = np.ones(len(points), int), points[:, 2]
    if len(points) < 150 or heights.min() > 0.45:
        return whole
    _, sides, degrees = cv2.minAreaRect(np.ascontiguousarray(points[:, :2]))
    if not (0.65 if scan else 0.85) < max(sides) < 12:
        return whole
    count = 12 if scan else 4
    turns = np.radians(degrees) + np.arange(count) * np.pi / count
    spots = np.array([np.cos(turns), np.sin(turns)]).T @ points[:, :2].T
    spots -= spots.min(axis=1, keepdims=True)
    seams = [
        _seam(spots[k], spots[k - count // 2], heights.clip(0), colors, 0.0 if scan else _UNLIKE)
        for k in range(count)
    ]
    best = int(np.argmax([score for score, _ in seams]))
    if seams[best][0] < (1 if scan else _SURE):
        along, across = sorted((spots[0], spots[count // 2]), key=lambda each: -each.max())
        return _chairs(along, across, heights) if scan else whole
    first = spots[best] < seams[best][1]
    whole[first] = cut(points[first], colors[first], scan)
    whole[~first] = whole.max() + cut(points[~first], colors[~first], scan)
    return whole


@kernel
def _seam(
    along: np.ndarray, across: np.ndarray, height: np.ndarray, colors: np.ndarray, unlike: float
) -> tuple[float, float]:
    """The best place to cut along one axis, and a score that is 1 or more if it is a real seam.

    Two things meet where the clump is narrow, and its height and colour change.
    """
    count = int(along.max() / _SLAB) + 1
    cells = np.zeros(
        (count, int(across.max() / _CELL) + 1, int(height.max() / _CELL) + 1), np.bool_
    )
    area, tops, totals = np.zeros(count), np.zeros(count), np.zeros((count, 4))
    least, most = np.full(count, np.inf), np.zeros(count)
    for i in range(len(along)):
        k, row, layer = int(along[i] / _SLAB), int(across[i] / _CELL), int(height[i] / _CELL)
        area[k] += not cells[k, row, layer]
        cells[k, row, layer], tops[k] = True, max(tops[k], height[i])
        least[k], most[k] = min(least[k], across[i]), max(most[k], across[i] + _CELL)
        for c in range(3):
            totals[k, c] += colors[i, c] + 5
        totals[k, 3] += 1
    width, best = np.maximum(most - least, 0), (0.0, 0.0)
    for k in range(_NARROWEST, count - _NARROWEST):
        left, right = slice(k - _NARROWEST, k), slice(k + 1, k + 1 + _NARROWEST)
        bulk = min(np.sort(area[left])[4], np.sort(area[right])[4])
        breadth = min(width[left].max(), width[right].max())
        if bulk < 8 or breadth < 0.16:
            continue
        a, b = totals[left].sum(axis=0), totals[right].sum(axis=0)
        tint = np.abs(a[:3] / a[:3].sum() - b[:3] / b[:3].sum()).sum()
        tint += 0.15 * abs(np.log(a[:3].sum() / a[3] * b[3] / b[:3].sum()))
        through = (cells[k - 1] & cells[k] & cells[k + 1]).sum()
        neck = 1 - min((area[k] + 2 * through) / (2.4 * bulk), 1)
        step = abs(np.sort(tops[left])[3] - np.sort(tops[right])[3])
        waist = 1 - min(width[k] / breadth, 1)
        score = neck + 0.5 * waist + min(2.5 * tint, 0.5) + min(step, 0.25)
        score -= 0.8 * max(width[k] - 0.5, 0)  # a bed changes as much, but all across
        bed = width[k - 3 : k + 4].max() > (0.55 if 0.4 < tops[k] < 0.72 else 1)
        if tint >= unlike and score > best[0] and not (unlike and bed):
            best = (score, (k + 0.5) * _SLAB)
    return best


def _chairs(along: np.ndarray, across: np.ndarray, height: np.ndarray) -> np.ndarray:
    """A shallow row with a back, a seat and only legs under it is cut into widths of a chair."""
    seat = (height > 0.36) & (height < 0.55)
    legged = ((height > 0.1) & (height < 0.33)).sum() < 0.45 * seat.sum()
    row = along.max() > 0.78 and 0.25 < across.max() < 0.7 and 0.74 < height.max() < 1.1
    count = round(along.max() / _CHAIR) if row and legged and seat.mean() > 0.3 else 1
    return 1 + np.minimum(along / (along.max() + 1e-6) * count, count - 1).astype(int)
