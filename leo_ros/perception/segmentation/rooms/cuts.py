"""Upright cuts between pieces of furniture that touch in a scan."""

from __future__ import annotations

import cv2
import numpy as np

_SLAB = 0.04
_NARROWEST = 7
"""Slabs in a piece that is cut off."""
_CHAIR = 0.48


def cut(points: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """A part number from 1 for each point of a clump."""
    whole = np.ones(len(points), int)
    if len(points) < 150 or points[:, 2].min() > 0.45 or np.ptp(points, axis=0).max() > 12:
        return whole
    yaw = np.radians(cv2.minAreaRect(np.ascontiguousarray(points[:, :2]))[2])
    turns = yaw + np.arange(12) * np.pi / 12
    spots = points[:, :2] @ np.array([np.cos(turns), np.sin(turns)])
    spots -= spots.min(axis=0)
    seams = [_seam(spots[:, k], spots[:, (k + 6) % 12], points[:, 2], colors) for k in range(12)]
    best = int(np.argmax([score for score, _ in seams]))
    if seams[best][0] < 1:
        along, across = sorted((spots[:, 0], spots[:, 6]), key=lambda each: -each.max())
        return _chairs(along, across, points[:, 2])
    first = spots[:, best] < seams[best][1]
    whole[first] = cut(points[first], colors[first])
    whole[~first] = whole.max() + cut(points[~first], colors[~first])
    return whole


def _seam(
    along: np.ndarray, across: np.ndarray, height: np.ndarray, colors: np.ndarray
) -> tuple[float, float]:
    """The best place to cut along one axis, and a score that is 1 or more if it is a real seam.

    Two things meet where the clump is narrow, and its height and colour change.
    """
    slab = (along / _SLAB).astype(int)
    count = slab.max() + 1
    if count < 2 * _NARROWEST + 3:
        return 0, 0
    cells = np.zeros((count, int(across.max() / 0.06) + 1, int(height.max() / 0.06) + 1), bool)
    cells[slab, (across / 0.06).astype(int), (height.clip(0) / 0.06).astype(int)] = True
    area, plan = cells.sum(axis=(1, 2)), cells.any(axis=2)
    width = (plan.shape[1] - plan.argmax(axis=1) - plan[:, ::-1].argmax(axis=1)) * (area > 0)
    tops = (cells.any(axis=1) * np.arange(cells.shape[2])).max(axis=1) * 0.06
    totals = np.column_stack([np.bincount(slab, c + 5.0) for c in colors.T] + [np.bincount(slab)])
    best = (0.0, 0.0)
    for k in range(_NARROWEST, count - _NARROWEST):
        left, right = np.s_[k - _NARROWEST : k], np.s_[k + 1 : k + 1 + _NARROWEST]
        bulk = min(np.sort(area[left])[4], np.sort(area[right])[4])
        breadth = min(width[left].max(), width[right].max())
        if bulk < 8 or breadth < 3:
            continue
        through = (cells[k - 1] & cells[k] & cells[k + 1]).sum()
        neck = 1 - min((area[k] + 2 * through) / (2.4 * bulk), 1)
        a, b = totals[left].sum(axis=0), totals[right].sum(axis=0)
        tint = np.abs(a[:3] / a[:3].sum() - b[:3] / b[:3].sum()).sum()
        tint += 0.15 * abs(np.log(a[:3].sum() / a[3] * b[3] / b[:3].sum()))
        step = abs(np.sort(tops[left])[3] - np.sort(tops[right])[3])
        waist = 1 - min(width[k] / breadth, 1)
        score = neck + 0.5 * waist + min(2.5 * tint, 0.5) + min(step, 0.25)
        score -= 0.8 * max(0.06 * width[k] - 0.5, 0)  # a bed changes as much, but all across
        best = max(best, (float(score), (k + 0.5) * _SLAB))
    return best


def _chairs(along: np.ndarray, across: np.ndarray, height: np.ndarray) -> np.ndarray:
    """A shallow row with a back, a seat and only legs under it is cut into widths of a chair."""
    seat = (height > 0.36) & (height < 0.55)
    legged = ((height > 0.1) & (height < 0.33)).sum() < 0.45 * seat.sum()
    row = along.max() > 0.78 and 0.25 < across.max() < 0.7 and 0.74 < height.max() < 1.1
    count = round(along.max() / _CHAIR) if row and legged and seat.mean() > 0.3 else 1
    return 1 + np.minimum(along / (along.max() + 1e-6) * count, count - 1).astype(int)
