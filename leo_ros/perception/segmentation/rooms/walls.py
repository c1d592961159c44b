"""Upright planes, which of them are walls, and what is flush with those: doors and pictures."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from leo_ros.perception.kernels import kernel
from leo_ros.perception.segmentation.rooms.samples import Samples, members

OVERHEAD = 2.15
"""Metres over the floor that furniture seldom reaches."""
_WIDEST_FRONT = 1.6


@dataclass(eq=False)
class Panel:
    """A stretch of an upright plane. Its normal points into the room."""

    normal: np.ndarray
    offset: float
    start: float
    end: float
    bottom: float
    """No lower than where panels are looked for."""
    top: float
    paint: np.ndarray

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def ends(self) -> np.ndarray:
        across = np.array([-self.normal[1], self.normal[0]])
        return self.offset * self.normal + np.outer((self.start, self.end), across)

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far points are along it, and in front of it."""
        (a, b), x, y = self.normal.tolist(), points[..., 0], points[..., 1]
        return a * y - b * x, a * x + b * y - self.offset

    def beside(self, along: np.ndarray, margin: float) -> np.ndarray:
        return (along > self.start - margin) & (along < self.end + margin)


def find_walls(samples: Samples) -> tuple[list[Panel], list[tuple[Panel, float]]]:
    """The walls, longest first, and the fronts of tall furniture, each with its depth."""
    panels = sorted(_panels(samples), key=lambda panel: -panel.length)
    few = samples.points[:: len(samples.points) // 6000 + 1]
    highest = max((panel.top for panel in panels), default=0)
    if samples.eye is None:
        panels = [panel for panel in panels if _encloses(panel, few, highest)]
    else:
        panels = [panel for panel in panels if not _overlooked(panel, few, samples.eye)]
        panels = [panel for panel in panels if not _is_unlike_walls(panel, panels)]
    fronts = [(p, depth) for p in panels if (depth := _stands_out(p, panels, samples.eye is None))]
    walls = [p for p in panels if not any(_is_face(p, front, depth) for front, depth in fronts)]
    return walls, fronts


def is_built_in(panel: Panel, walls: list[Panel], samples: Samples) -> bool:
    """Whether what seems a wall is a cupboard or a door: it is in a niche, or has a top."""
    taller = [wall for wall in walls if wall.top > panel.top + 0.4]
    if not taller or panel.length < 0.5 or panel.top < 1.6:
        return False
    for wall in taller if panel.length < _WIDEST_FRONT and panel.top < OVERHEAD + 0.1 else ():
        along, ahead = wall.locate(panel.ends)
        sunk = wall.normal @ panel.normal > 0.97 and -0.6 < ahead.mean() < -0.05
        if sunk and wall.beside(along, 0.1).all():
            return True
    if samples.eye is None:
        return False
    high = samples.points[samples.points[:, 2] > panel.top - 0.4]
    return panel.top > OVERHEAD and _overlooked(panel, high, samples.eye, 0.3, 0.3)


def within(front: Panel, depth: float, points: np.ndarray) -> np.ndarray:
    """The points of the furniture that has this front."""
    along, ahead = front.locate(points)
    above = points[:, 2] > (front.bottom - 0.05 if front.bottom > 1.1 else 0)
    return front.beside(along, 0.04) & (-depth < ahead) & (ahead < 0.08) & above


def on_wall(samples: Samples, wall: Panel) -> np.ndarray:
    """Its samples, with skirting, bulges, and the reveals of its doors and windows."""
    line = np.array([*wall.normal, wall.offset, wall.start, wall.end])
    return _on_wall(samples.points, samples.normals, samples.slack, line)


def find_fittings(
    samples: Samples, wall: Panel, own: np.ndarray, loose: np.ndarray
) -> list[np.ndarray]:
    """Rectangles of a wall's `own` samples that are filled or framed with another colour."""
    index = np.flatnonzero(own)
    odd = np.zeros(len(own), bool)
    odd[index] = _repainted(samples.colors, index, wall.paint)
    if wall.length < 1.2 or not 25 < odd.sum() < 0.75 * len(index):
        return []
    found, (along, ahead), height = [], wall.locate(samples.points), samples.points[:, 2]
    own = own | (loose & (ahead < 0) & (ahead > -0.35))  # a door may be set deep
    odd &= wall.beside(along, 0.1 if samples.eye is not None else 1.2)
    odd &= height > 0.15  # else skirting would join them all
    for part in sorted(members(samples.connect(odd)), key=len, reverse=True):
        if len(part) < 25:
            break
        spots = np.c_[along[part], height[part]]
        low, high = np.percentile(spots, (1, 99), axis=0)
        if (high - low).min() < 0.25 or high[0] - low[0] > 3 or not own[part].all():
            continue
        cells = np.zeros((6, 6), bool)
        cells[tuple((6 * (spots - low) / (high - low)).astype(int).clip(0, 5).T)] = True
        if min(cells[0].mean(), cells[-1].mean(), cells[:, -1].mean()) > 0.6:
            inside = own & (along >= low[0]) & (along <= high[0]) & (height <= high[1])
            inside &= height >= (low[1] if low[1] > 0.3 else 0)
            found.append(np.flatnonzero(inside))
            own = own & ~inside
    return found


def _panels(samples: Samples) -> list[Panel]:
    scan = samples.eye is None
    lowest = 0.9 if samples.eye is None else min(0.9, samples.eye[2])
    index = np.flatnonzero((np.abs(samples.normals[:, 2]) < 0.4) & (samples.points[:, 2] > lowest))
    most = 20_000 if scan else 1500
    index = np.random.default_rng(0).permutation(index)[:most]
    points = samples.points[index]
    lines, owner = _lines(points, samples.normals[index], samples.slack[index], 60 if scan else 10)
    panels = []
    for k, (a, b, offset) in enumerate(lines.tolist()):
        own = np.flatnonzero(owner == k)
        along = a * points[own, 1] - b * points[own, 0]
        own, along = own[np.argsort(along)], np.sort(along)
        breaks = [0, *(np.flatnonzero(np.diff(along) > 0.45) + 1).tolist(), len(own)]
        for first, last in pairwise(breaks):
            if last - first < 8:
                continue
            run, trim = own[first:last], (last - first) // 100
            heights = np.sort(points[run, 2])
            start, end, top = along[first + trim], along[last - 1 - trim], heights[-1 - trim]
            if end - start > 0.08 and top - heights[trim] > (0.3 if scan else 0.05):
                # Walls are lighter than their doors, which may fill most of what is seen.
                paint = np.sort(samples.colors[index[run]], axis=0)[int(0.75 * len(run))] + 5.0
                panels.append(
                    Panel(np.array([a, b]), offset, start, end, heights[trim], top, paint)
                )
    return panels


def _overlooked(
    panel: Panel, points: np.ndarray, eye: np.ndarray, slack: float = 0.02, needed: float = 0.6
) -> bool:
    """Whether the camera sees over it, along the `needed` share of its length."""
    (along, ahead), (beside, distance) = panel.locate(points), panel.locate(eye)
    behind = (ahead < -0.12) & ((ahead > -1.2) | (panel.length < _WIDEST_FRONT))
    share = distance / (distance - ahead[behind])
    crossing = beside + share * (along[behind] - beside)
    over = eye[2] + share * (points[behind, 2] - eye[2]) > panel.top - slack
    count = int(np.clip(panel.length / 0.12, 1, 6))
    steps = np.floor(count * (crossing[over] - panel.start) / panel.length)
    return len(np.unique(steps[(steps >= 0) & (steps < count)])) >= needed * count


def _is_unlike_walls(panel: Panel, others: list[Panel]) -> bool:
    """Whether a narrow panel, whose top is out of view, is not painted like the long ones."""
    walls = [wall for wall in others if wall.length > _WIDEST_FRONT]
    if not walls or panel.length > 1.35 or panel.top > OVERHEAD + 0.1:
        return False
    return all(
        _tint(panel, wall) > 0.06 or panel.paint.sum() < 0.45 * wall.paint.sum() for wall in walls
    )


def _tint(a: Panel, b: Panel) -> float:
    return float(np.abs(a.paint / a.paint.sum() - b.paint / b.paint.sum()).sum())


def _encloses(panel: Panel, points: np.ndarray, highest: float) -> bool:
    """Whether a scan's panel is high and long, or has nothing behind it. Turns it inwards."""
    along, ahead = panel.locate(points)
    near = panel.beside(along, -0.1 * panel.length) & (np.abs(ahead) < 1.5)
    front, back = (near & (ahead > 0.15)).sum(), (near & (ahead < -0.15)).sum()
    if back > front:
        panel.normal, panel.offset = -panel.normal, -panel.offset
        panel.start, panel.end = -panel.end, -panel.start
    outer = min(front, back) < 0.08 * max(front, back)
    tall = panel.top > min(highest - 0.2, OVERHEAD + 0.1)
    return (outer and panel.top > 1.2 and panel.length > 0.25) or (
        tall and (panel.length > 1.2 or panel.top > OVERHEAD)
    )


def _stands_out(panel: Panel, others: list[Panel], scan: bool) -> float:
    """The depth of the furniture whose front it is, if it stands before a wall; else 0."""
    if not 0.35 < panel.length < (3 if scan else _WIDEST_FRONT) or panel.top > OVERHEAD + 0.1:
        return 0
    for wall in others:
        along, ahead = wall.locate(panel.ends)
        parallel = wall.normal @ panel.normal > 0.97 and wall.beside(along, 0.9).any()
        if not parallel or not 0.15 < ahead.mean() < 0.95 or wall.top < panel.top - 0.15:
            continue
        if _tint(wall, panel) > 0.015 or (scan and wall.top > panel.top + 0.15):
            return float(ahead.mean())
    return 0


def _is_face(panel: Panel, front: Panel, depth: float) -> bool:
    along, ahead = front.locate(panel.ends)
    within = front.beside(along, 0.12).all() and -depth - 0.1 < ahead.min() and ahead.max() < 0.12
    return bool(within and ahead.max() > 0.1 - depth and panel.top < OVERHEAD + 0.1)


@kernel
def _lines(points: np.ndarray, normals: np.ndarray, slack: np.ndarray, most: int) -> tuple:
    """Lines on the floor plan, as a normal and an offset, and the line of each shuffled point."""
    owner, lines = np.full(len(points), -1), np.zeros((most, 3))
    for k in range(most):
        free = np.flatnonzero(owner < 0)
        few, best, a, b, c = free[:: len(free) // (30 * most) + 1], 0, 0.0, 0.0, 0.0
        for i in free[: 3 * most]:
            length = np.hypot(normals[i, 0], normals[i, 1]) + 1e-9
            p, q, score = normals[i, 0] / length, normals[i, 1] / length, 0
            r = p * points[i, 0] + q * points[i, 1]
            for j in few:
                close = abs(p * points[j, 0] + q * points[j, 1] - r) < slack[j]
                score += close and abs(p * normals[j, 0] + q * normals[j, 1]) > 0.8
            if score > best:
                best, a, b, c = score, p, q, r
        for turn in range(5):
            n = x = y = xx = xy = yy = 0.0
            for j in free:
                u, v = np.float64(points[j, 0]), np.float64(points[j, 1])
                close = abs(a * u + b * v - c) < (1.5 if turn == 4 else 1) * slack[j]
                if close and abs(a * normals[j, 0] + b * normals[j, 1]) > 0.7:
                    n, x, y, xx, xy, yy = n + 1, x + u, y + v, xx + u * u, xy + u * v, yy + v * v
                    owner[j] = k if turn == 4 else -1
            if n < 6:
                return lines[:k], owner
            xx, xy, yy = xx - x * x / n, xy - x * y / n, yy - y * y / n
            if turn < 4 and xx + yy > 0.003 * n:
                angle = 0.5 * np.arctan2(2 * xy, xx - yy) + np.pi / 2
                sign = np.sign(a * np.cos(angle) + b * np.sin(angle))
                a, b = sign * np.cos(angle), sign * np.sin(angle)
                c = (a * x + b * y) / n
        lines[k, 0], lines[k, 1], lines[k, 2] = a, b, c
    return lines, owner


@kernel
def _on_wall(
    points: np.ndarray, normals: np.ndarray, slack: np.ndarray, line: np.ndarray
) -> np.ndarray:
    a, b, offset, start, end = line
    own = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        ahead = a * points[i, 0] + b * points[i, 1] - offset
        if -0.15 - slack[i] < ahead < 0.025 + 1.2 * slack[i]:
            along = a * points[i, 1] - b * points[i, 0]
            beyond = max(start - along, along - end)
            facing = abs(a * normals[i, 0] + b * normals[i, 1]) > 0.85
            own[i] = beyond < 0.1 and (facing or ahead < slack[i])
            own[i] |= beyond < 1.5 and facing and abs(ahead) < slack[i]
    return own


@kernel
def _repainted(colors: np.ndarray, index: np.ndarray, paint: np.ndarray) -> np.ndarray:
    odd, whole = np.zeros(len(index), np.bool_), paint.sum()
    for k, i in enumerate(index):
        light, tint = 15.0 + colors[i, 0] + colors[i, 1] + colors[i, 2], 0.0
        for c in range(3):
            tint += abs((colors[i, c] + 5) / light - paint[c] / whole)
        odd[k] = tint > 0.1 or not 0.45 * whole < light < 1.7 * whole
    return odd
