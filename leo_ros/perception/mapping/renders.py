"""Pictures of the objects in a room scan, which comes with no camera."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial import cKDTree

from leo_ros.perception.scene import View
from leo_ros.perception.splat import paint

_SIDE, _MOST_POINTS = 224, 800_000
_RISE = np.radians(22)


class Studio:
    """Shows each object from its open side, with the floor and the wall behind it."""

    def __init__(
        self, points: np.ndarray, colors: np.ndarray, ids: np.ndarray, floor: float
    ) -> None:
        """`points` have z up."""
        kept = np.flatnonzero(np.isfinite(points[:, 0]))
        kept = np.random.default_rng(0).permutation(kept)[:_MOST_POINTS]
        kept = kept[np.argsort(points[kept, 0])]
        self._points, self._colors, self._ids = points[kept], colors[kept], ids[kept]
        self._x, self._floor = self._points[:, 0].copy(), floor

    def view(self, instance: int, bounds: np.ndarray) -> View | None:
        centre, reach = bounds.mean(axis=0), np.linalg.norm(np.ptp(bounds, axis=0)) * 0.7 + 0.6
        rows = np.arange(*np.searchsorted(self._x, (centre[0] - reach, centre[0] + reach)))
        rows = rows[np.abs(self._points[rows, 1] - centre[1]) < reach]
        points, ids = self._points[rows] - centre, self._ids[rows]
        own, ground = ids == instance, points[:, 2] + centre[2] < self._floor + 0.1
        if own.sum() < 8:
            return None
        walls = (ids == 0) & ~ground
        axes = _open_side(points[own], points[walls], points[ground & ~own])
        seen = points @ axes.T
        low, high = np.percentile(seen[own, :2], (0.2, 99.8), axis=0)
        scale = 0.82 * _SIDE / max((high - low).max(), 1e-3)
        pixels = ((seen[:, :2] - (low + high) / 2) * scale + _SIDE / 2).astype(np.int32)
        few = points[own]
        gap = np.median(cKDTree(few).query(few[:: len(few) // 100 + 1], k=5)[0][:, -1])
        radius = int(np.clip(np.ceil(0.55 * gap * scale), 1, 12))
        # Neighbours would be named in its place, unless it stands on them.
        riding = bounds[0, 2] > self._floor + 0.4 and (
            points[:, 2] < bounds[0, 2] - centre[2] + 0.03
        )
        level = points[:, :2] @ axes[2, :2]
        behind = np.flatnonzero(~own & ((ids == 0) & (ground | (level > -0.1)) | riding))
        colors = self._colors[rows]
        back = paint(pixels[behind], seen[behind, 2].copy(), radius + 1, _SIDE, _SIDE)
        front = paint(pixels[own], seen[own, 2].copy(), radius, _SIDE, _SIDE)
        mask = _fill_holes(front >= 0, radius)
        image = spread_colors(colors[own][front], front >= 0, 0.6 * radius)
        if len(behind):
            weight = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.4 * radius)[..., None]
            image = weight * image + (1 - weight) * spread_colors(
                colors[behind][back], back >= 0, 0.6 * radius
            )
        else:
            image[~mask] = 128
        return View(image.astype(np.uint8), mask)


def _open_side(own: np.ndarray, walls: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Axes down, right and forward of the view that shows most, from where one could stand."""
    own, walls, ground = (each[:: len(each) // 3000 + 1] for each in (own, walls, ground))
    both = np.concatenate([own, walls])
    scale, best, most = 12 / max(np.abs(own).max(), 1e-3), np.eye(3), -1.0
    bearings = np.arctan2(ground[:, 1], ground[:, 0])
    for turn in np.arange(12) * np.pi / 6:
        toward = np.array([np.cos(turn), np.sin(turn), np.tan(_RISE)]) * np.cos(_RISE)
        right = np.array([-np.sin(turn), np.cos(turn), 0])
        axes = np.array([np.cross(right, toward), right, -toward])
        seen = both @ axes.T
        index = paint((seen[:, :2] * scale + 20).astype(np.int32), seen[:, 2].copy(), 0, 40, 40)
        floor = (np.cos(bearings - turn) > 0.7).sum() / (len(bearings) + 1)
        score = ((index >= 0) & (index < len(own))).sum() * (0.1 + min(floor, 0.3))
        if score > most:
            best, most = axes, score
    return best


def _fill_holes(mask: np.ndarray, radius: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 3,) * 2)
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, disc) > 0


def spread_colors(image: np.ndarray, known: np.ndarray, blur: float = 1.0) -> np.ndarray:
    """Blend the known pixels, and spread their colours over the gaps between them."""
    weight = known.astype(np.float32)[..., None]
    layers = np.dstack([image * weight, weight])
    small = cv2.GaussianBlur(cv2.resize(layers, (14, 14), interpolation=cv2.INTER_AREA), (0, 0), 1)
    small += 0.005 * small.mean(axis=(0, 1)) + 1e-9 * np.array([128, 128, 128, 1], np.float32)
    total = cv2.GaussianBlur(layers, (0, 0), blur) + 0.02 * cv2.resize(small, known.shape[::-1])
    return total[..., :3] / total[..., 3:]
