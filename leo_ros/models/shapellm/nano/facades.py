"""Lays an object's dense points out as orthographic pictures, one from each side.

Doors, drawers and lids are flat, so one of the pictures shows each nearly face on, as a rectangle.
The same weights then serve for every side, yaw and size.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.kernels import kernel
from leo_ros.perception.squaring import heading
from leo_ros.perception.voxels import voxelize

SIZE = 160
CELL = 2
"""Pixels along one side of a cell. The head decides once for each cell."""
CHANNELS = 14
FACTS = 5
FACING = 0.85
"""A picture holds the parts whose normal is within this cosine of its own."""
MOST_POINTS = 120_000
NOTHING = np.float32(-4)
_SKIN, _SLAB = 0.01, 0.05
"""How far behind the nearest surface a point shows, and counts towards that surface's thickness."""
_ANGLES = [(yaw, 0) for yaw in range(0, 360, 45)] + [(0, 90)]
_ANGLES += [(yaw, rise) for rise in (45, -45) for yaw in range(0, 360, 90)]
SIDES = Rotation.from_euler(
    "XZX", [(0, yaw + 90, 90 - rise) for yaw, rise in _ANGLES], True
).as_matrix()
"""For each picture, columns: to its right, up, and towards the viewer."""


@dataclass(frozen=True, eq=False)
class Facade:
    axes: np.ndarray
    origin: np.ndarray
    scale: np.ndarray
    """Pixels per metre along the first two axes, and object sizes per metre along the third."""
    image: np.ndarray
    """(SIZE, SIZE, CHANNELS) int8. Row 0 is the lowest."""
    facts: np.ndarray
    """What holds for the whole picture."""
    depth: np.ndarray
    """For each cell, in object sizes; `NOTHING` where it is empty."""
    colors: np.ndarray | None
    """(cells, cells, 3) uint8."""
    frontal: float
    """The share of the picture that faces the viewer."""

    @cached_property
    def anchors(self) -> np.ndarray:
        """(cells, cells, 3): the point that each cell stands for, in metres."""
        v, u = (np.indices(self.depth.shape) + 0.5) * CELL
        return np.dstack([u, v, self.depth]) / self.scale @ self.axes.T + self.origin

    def square_to(self, normal: np.ndarray) -> np.ndarray:
        """Axes as near to the picture's as they can be, with `normal` as the third."""
        normal = normal * np.sign(normal @ self.axes[:, 2])
        right = self.axes[:, 0] - normal * (normal @ self.axes[:, 0])
        right /= np.linalg.norm(right)
        return np.column_stack([right, np.cross(normal, right), normal])


class Subject:
    """An object's points, z up. Without colours it is grey. `eye` is the sensor's place."""

    def __init__(
        self, points: np.ndarray, colors: np.ndarray | None, eye: np.ndarray | None = None
    ) -> None:
        step = len(points) // MOST_POINTS + 1
        self.middle = np.median(points[:: len(points) // 1000 + 1], axis=0).astype(float)
        self.points = (points[::step] - self.middle).astype(np.float32)
        grey = np.full(self.points.shape, 128, np.uint8)
        self.colors = grey if colors is None else np.ascontiguousarray(colors[::step])
        self.eye = None if eye is None else eye - self.middle
        self._colored = colors is not None
        self.sample = self.points[:: len(self.points) // 4000 + 1]
        self.sides = Rotation.from_euler("z", heading(self.sample)).as_matrix() @ SIDES
        low, high = self._bounds(self.sides[0])
        self.size = max(float((high - low).max()), 1e-6)
        voxels = len(voxelize(self.points[:: len(self.points) // 20_000 + 1], self.size / 16)[1])
        self._density = len(self.points) / voxels * (16 / self.size) ** 2

    @property
    def seen(self) -> np.ndarray:
        """Those of `sides` that the sensor can have seen."""
        return self.sides if self.eye is None else self.sides[self.sides[..., 2] @ self.eye > 0]

    def _bounds(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered, strays = np.sort(axes.T @ self.sample.T), len(self.sample) // 2000
        return ordered[:, strays], ordered[:, -1 - strays]

    def facade(self, axes: np.ndarray, zoom: float = 1.0) -> Facade:
        low, high = self._bounds(axes)
        span = np.maximum((high - low)[:2], max((high - low)[:2].max() / 1.6, self.size / 3))
        scale = np.append(zoom * 0.94 * SIZE / span, 1 / self.size)
        corner = np.append((low + high)[:2] / 2 - SIZE / 2 / scale[:2], high[2])
        pixels = self.points @ (axes * scale).astype(np.float32) - (corner * scale).astype(
            np.float32
        )
        # A camera leaves wider gaps on what it sees at a slant.
        slant = 1 if self.eye is None else self.eye @ axes[:, 2] / np.linalg.norm(self.eye)
        spacing = np.sqrt(3 * scale[0] * scale[1] / self._density) * 0.5 / np.clip(slant, 0.12, 0.5)
        gap = int(np.clip(spacing, 1, 10))
        image, depth, frontal = _draw(pixels, self.colors, gap, scale[:2] * self.size)
        facts = [
            *np.log(scale[:2] * self.size / SIZE),
            (high - low)[2] / self.size,
            gap / 4,
            axes[2, 2],
        ]
        origin = self.middle + axes @ corner
        colors = (
            (image[::CELL, ::CELL, -3:].astype(int) + 128).astype(np.uint8)
            if self._colored
            else None
        )
        return Facade(
            axes, origin, scale, image, np.array(facts, np.float32), depth, colors, frontal
        )


def mirrored(image: np.ndarray) -> np.ndarray:
    """The facade of the object's mirror image."""
    image = image[:, ::-1].copy()
    image[..., 2] *= -1  # The slope to the right.
    return image


def _draw(
    pixels: np.ndarray, colors: np.ndarray, gap: int, stretch: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """`gap` is half the widest hole that chance leaves between points, in pixels."""
    near, far = _extremes(pixels)
    window = np.ones((2 * gap + 1,) * 2, np.uint8)
    skin, far = (cv2.morphologyEx(x, cv2.MORPH_CLOSE, window) for x in (near, far))
    filled = skin > NOTHING
    sums = _gather(pixels, colors, skin)
    spread = cv2.GaussianBlur(sums, (0, 0), 0.4 + gap / 2)
    hit = sums[..., 0] > 0
    shown = np.where(hit[..., None], sums[..., :5], spread[..., :5])
    shown = shown[..., 1:] / np.maximum(shown[..., :1], np.float32(1e-9))
    depth, rgb = skin + shown[..., 0], shown[..., 1:]
    light = np.log(rgb @ np.ones(3, np.float32) + 30)
    weight = filled.astype(np.float32)
    near_by = cv2.GaussianBlur(np.dstack([weight, weight * depth, weight * light]), (0, 0), 2.5)
    near_by = near_by[..., 1:] / np.maximum(near_by[..., :1], np.float32(1e-6))
    ground = np.where(filled, depth, np.float32(1))
    ground = cv2.morphologyEx(ground, cv2.MORPH_OPEN, np.ones((19, 19), np.uint8))
    smooth = cv2.blur(depth, (2 * gap + 1,) * 2)
    slopes = [cv2.Sobel(smooth, -1, 1 - k, k, scale=stretch[k] / 8) for k in (0, 1)]
    soft = [
        (depth - near_by[..., 0]) / 0.004,
        (depth - ground) / 0.03,
        *slopes,
        spread[..., 6] / np.maximum(spread[..., 5], np.float32(1e-9)) / 0.015,
        np.where(near > NOTHING, near - skin, 0) / 0.03,
        (light - near_by[..., 1]) / 0.12,
    ]
    plain = [weight, hit, 1 + 1.5 * depth, depth + far, *cv2.split(rgb / 127.5 - 1)]
    planes = np.concatenate([np.tanh(np.array(soft)), np.array(plain).clip(-1, 1)]) * (127 * weight)
    cells = cv2.dilate(depth, np.ones((CELL, CELL), np.uint8), anchor=(0, 0))[::CELL, ::CELL]
    frontal = float((filled & (np.hypot(*slopes) < 0.65)).mean())
    return np.ascontiguousarray(planes.astype(np.int8).transpose(1, 2, 0)), cells, frontal


@kernel
def _extremes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nearest depth in each pixel, and minus the farthest."""
    near, far = np.full((SIZE, SIZE), NOTHING), np.full((SIZE, SIZE), NOTHING)
    for i in range(len(pixels)):
        u, v, z = pixels[i, 0], pixels[i, 1], pixels[i, 2]
        if 0 <= u < SIZE and 0 <= v < SIZE and -2 < z < 0.2:
            row, column = int(v), int(u)
            near[row, column], far[row, column] = (
                max(near[row, column], z),
                max(far[row, column], -z),
            )
    return near, far


@kernel
def _gather(pixels: np.ndarray, colors: np.ndarray, skin: np.ndarray) -> np.ndarray:
    """Sums per pixel: count, depth and colour of the skin, then count and depth of the slab."""
    sums = np.zeros((SIZE, SIZE, 7), np.float32)
    for i in range(len(pixels)):
        if 0 <= pixels[i, 0] < SIZE and 0 <= pixels[i, 1] < SIZE:
            row, column = int(pixels[i, 1]), int(pixels[i, 0])
            behind = pixels[i, 2] - skin[row, column]
            if -_SLAB < behind <= 0:
                sums[row, column, 5] += 1
                sums[row, column, 6] += behind
            if -_SKIN < behind <= 0:
                sums[row, column, 0] += 1
                sums[row, column, 1] += behind
                for c in range(3):
                    sums[row, column, 2 + c] += colors[i, c]
    return sums
