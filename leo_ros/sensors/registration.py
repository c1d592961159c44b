"""Brings depth and colour onto one pixel grid, free of lens distortion."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import cv2
import numba
import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors import checks, messages

BROWN_MODELS = ("", "plumb_bob", "rational_polynomial", "brown conrady")
FISHEYE_MODELS = ("equidistant", "fisheye")
MAX_SIDE = 32_766
"""OpenCV's limit."""


@dataclass(frozen=True)
class Lens:
    """The geometry of an image."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    @classmethod
    def from_info(cls, info: Any, shape: tuple[int, ...], rectified: bool = False) -> Lens:
        """For an image of `shape` that a CameraInfo of ROS 1 or 2 describes, perhaps rescaled."""
        k, p, d = messages.calibration(info)
        if rectified and p[0] > 0:
            k, d = np.reshape(p, (3, 4))[:, :3], ()
        (fx, _, cx), (_, fy, cy) = checks.intrinsics(k)[:2].tolist()
        model = info.distortion_model.lower()
        distortion = tuple(map(float, d)) if np.any(d) else ()
        fisheye = model in FISHEYE_MODELS and len(d) == 4
        brown = model in BROWN_MODELS and len(d) in (4, 5, 8, 12, 14)
        if distortion and not ((brown or fisheye) and np.isfinite(d).all()):
            raise InputError(
                f"unusable lens distortion: model {model[:40]!r} with {len(d)} coefficients"
            )
        roi = info.roi
        lens = cls(
            roi.width or info.width or shape[1],
            roi.height or info.height or shape[0],
            fx, fy, cx - roi.x_offset, cy - roi.y_offset, distortion, fisheye,
        )  # fmt: skip
        return lens.fitted(shape, "its CameraInfo")

    @property
    def K(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def resized(self, width: int, height: int) -> Lens:
        if (width, height) == (self.width, self.height):
            return self
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(
            self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy
        )

    def fitted(self, shape: tuple[int, ...], source: str) -> Lens:
        """Another size is taken for a rescaling only at the same aspect: else it may be a crop."""
        height, width = shape[:2]
        if abs(width * self.height / (height * self.width) - 1) > 0.02:
            raise InputError(
                f"mismatched sizes: an image is {width}x{height}, but {source} is "
                f"{self.width}x{self.height}, which is not a rescaling of it"
            )
        return self.resized(width, height)


def common_grid(depth: Lens, color: Lens) -> Lens:
    """The colour camera without distortion, and no finer than the depth that has to fill it."""
    scale = depth.fx / color.fx
    if scale < 0.98:
        color = color.resized(
            max(round(color.width * scale), 1), max(round(color.height * scale), 1)
        )
    return replace(color, distortion=(), fisheye=False)


def warp(image: np.ndarray, source: Lens, target: Lens) -> np.ndarray:
    """The image as `target` sees it from the same place. Depths and ids are never blended."""
    if source == target:
        return image
    if max(*image.shape, target.width, target.height) > MAX_SIDE:
        raise InputError(f"an image to resample may be at most {MAX_SIDE:,} pixels wide and high")
    if image.ndim == 3:
        return cv2.remap(
            image, *_maps(source, target), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
    return cv2.remap(image, *_maps(source, target), cv2.INTER_NEAREST)


def register(depth: np.ndarray, source: Lens, target: Lens, motion: np.ndarray) -> np.ndarray:
    """Depth as `target` sees it. `motion` takes points from the source's frame to the target's."""
    if np.allclose(motion, np.eye(4), atol=1e-5):
        return warp(depth, source, target)
    pinhole = replace(source, distortion=(), fisheye=False)
    result = np.zeros((target.height, target.width), np.float32)
    rays = target.K @ motion[:3, :3] @ np.linalg.inv(pinhole.K)
    reach = 0.6 * target.fx / source.fx, 0.6 * target.fy / source.fy
    _splat(warp(depth, source, pinhole), rays, target.K @ motion[:3, 3], *reach, result)
    return result


@lru_cache(maxsize=8)
def _maps(source: Lens, target: Lens) -> tuple[np.ndarray, np.ndarray]:
    build: Any = (cv2.fisheye if source.fisheye else cv2).initUndistortRectifyMap
    distortion = np.array(source.distortion or (0.0,) * 4)
    size = target.width, target.height
    x, y = build(source.K, distortion, np.eye(3), target.K, size, cv2.CV_32FC1)
    return x, y


@numba.njit(cache=True, nogil=True)
def _splat(
    depth: np.ndarray, m: np.ndarray, t: np.ndarray, du: float, dv: float, result: np.ndarray
) -> None:
    """Each reading covers its pixel's footprint in the other camera, and the nearest one wins."""
    height, width = result.shape
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            d = depth[row, column]
            z = d * (m[2, 0] * column + m[2, 1] * row + m[2, 2]) + t[2]
            if not (0 < d < np.inf and z > 1e-3):
                continue
            u = (d * (m[0, 0] * column + m[0, 1] * row + m[0, 2]) + t[0]) / z
            v = (d * (m[1, 0] * column + m[1, 1] * row + m[1, 2]) + t[1]) / z
            if not (-1 < u < width and -1 < v < height):
                continue
            for y in range(max(int(np.ceil(v - dv)), 0), min(int(np.floor(v + dv)) + 1, height)):
                for x in range(max(int(np.ceil(u - du)), 0), min(int(np.floor(u + du)) + 1, width)):
                    if result[y, x] == 0 or z < result[y, x]:
                        result[y, x] = z
