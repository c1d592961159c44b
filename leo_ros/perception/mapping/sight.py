"""What a frame says about given points: still there, hidden, or seen through."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leo_ros.perception.kernels import kernel, offset, same_paint
from leo_ros.perception.segmentation import Segmentation
from leo_ros.perception.segmentation.grid import depth_image
from leo_ros.sensors.frame import Frame

UNKNOWN, HIDDEN, SEEN, FREE = range(4)
_BINS = 720
"""Round the horizon, in the range image of an unorganised cloud."""


class Verdicts(NamedTuple):
    """One row for each point."""

    state: np.ndarray
    instance: np.ndarray
    """The instance in the point's direction; 0 for background."""
    agrees: np.ndarray
    """Whether it is seen, and in its own colour."""


@kernel
def tolerance(distance: float) -> float:
    """How far two looks at one surface may disagree, from errors of depth and pose."""
    return 0.006 + 0.012 * distance * min(distance, 2.5)


class Sight:
    """A frame as a range image, asked about points in the map's frame."""

    def __init__(self, frame: Frame, found: Segmentation) -> None:
        self.pose = np.eye(4) if frame.camera_to_world is None else frame.camera_to_world
        self._to_sensor = np.linalg.inv(self.pose)[:3]
        self._camera = found.camera
        self.eye = self.pose[:3] @ np.append(found.camera.eye if found.camera else np.zeros(3), 1)
        self.blind = found.camera is None and frame.camera_to_world is None
        """A bare cloud does not say where its sensor was, so it proves nothing hidden or free."""
        rgb = np.zeros((*frame.shape, 3), np.uint8) if frame.rgb is None else frame.rgb
        self._colorless = frame.rgb is None
        if found.camera:
            self._to_sensor = found.camera.matrix @ np.linalg.inv(self.pose)
            self.depth, self._ids, self._rgb = depth_image(frame, found.camera), found.ids, rgb
            return
        self.depth = np.zeros((_BINS // 2 + 1, _BINS + 1), np.float32)
        self._ids = np.zeros(self.depth.shape, np.int32)
        self._rgb = np.zeros((*self.depth.shape, 3), np.uint8)
        if not self.blind:
            pixels = _spherical(frame.points)
            order = np.argsort(-pixels[:, 2])  # the nearest point of a bin is written last
            at = tuple(np.rint(pixels[order, 1::-1]).astype(int).T)
            self.depth[at], self._ids[at] = pixels[order, 2], found.ids[frame.valid][order]
            self._rgb[at] = rgb[frame.valid][order]

    def tolerance(self, position: np.ndarray) -> float:
        return tolerance(0.7 if self.blind else math.dist(position, self.eye))

    def faces(self, centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Whether each sphere may be in view."""
        if self._camera is None:
            return np.ones(len(centres), bool)
        (u, v, w), (height, width) = self._to_sensor, self.depth.shape
        walls = np.array([u, v, width * w - u, height * w - v])
        walls /= np.linalg.norm(walls[:, :3], axis=1, keepdims=True)
        return (centres @ walls[:, :3].T + walls[:, 3]).min(axis=1) > -radii

    def judge(self, points: np.ndarray, colors: np.ndarray | None = None) -> Verdicts:
        seen = _transform(self._to_sensor, points, self._camera is not None)
        if self._camera is None:
            seen = _spherical(seen)
        compare = colors is not None and not self._colorless
        paints = colors if compare else np.zeros((len(points), 3), np.uint8)
        step = max(1, self.depth.shape[1] // 320) if self._camera else 1
        rgb = self._rgb.reshape(-1, 3)
        return Verdicts(*_judge(seen, paints, compare, self.depth, self._ids, rgb, step))


def _spherical(points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    angles = [np.arctan2(y, x) + np.pi, np.arctan2(np.hypot(x, y), z)]
    return np.column_stack(
        [*(np.array(angles) * _BINS / (2 * np.pi)), np.sqrt(x * x + y * y + z * z)]
    )


@kernel
def _transform(matrix: np.ndarray, points: np.ndarray, project: bool) -> np.ndarray:
    moved = np.empty((len(points), 3))
    for i in range(len(points)):
        z = offset(matrix, 2, points, i)
        scale = 1 / max(z, 1e-6) if project else 1.0
        moved[i, 0] = offset(matrix, 0, points, i) * scale
        moved[i, 1] = offset(matrix, 1, points, i) * scale
        moved[i, 2] = z
    return moved


@kernel
def _judge(
    pixels: np.ndarray,
    colors: np.ndarray,
    compare: bool,
    depth: np.ndarray,
    ids: np.ndarray,
    rgb: np.ndarray,
    step: int,
) -> tuple:
    """A point is free only if the pixels round it look past it too."""
    height, width = depth.shape
    state, instance = np.zeros(len(pixels), np.int8), np.zeros(len(pixels), np.int32)
    agrees = np.zeros(len(pixels), np.bool_)
    for i in range(len(pixels)):
        u, v, z = pixels[i, 0] + 0.5, pixels[i, 1] + 0.5, pixels[i, 2]
        if not (z > 0.01 and 0 <= u < width and 0 <= v < height):
            continue
        slack, hidden, beyond = tolerance(z), 0, 0
        for down, right in ((0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)):
            y = min(max(int(v) + down * step, 0), height - 1)
            x = min(max(int(u) + right * step, 0), width - 1)
            if depth[y, x] <= 0:
                continue
            if instance[i] == 0:
                instance[i] = ids[y, x]
            if depth[y, x] > z + slack:
                beyond += 1
            elif depth[y, x] < z - slack:
                hidden += 1
            else:
                state[i] = SEEN
                agrees[i] |= not compare or same_paint(rgb, y * width + x, colors, i, 0.5, 2.0)
                if agrees[i] and instance[i]:
                    break
        if state[i] != SEEN:
            state[i] = HIDDEN if hidden else FREE if beyond > 2 else UNKNOWN
    return state, instance, agrees
