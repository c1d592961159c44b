"""What a Frame accepts. Each function returns a clean copy or raises InputError with the cause."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from leo_ros.errors import InputError

MAX_POINTS = 20_000_000
"""Pixels of an image, or points of a cloud."""
MAX_TYPICAL_RANGE = 100.0
"""Metres. A median depth or spread beyond this means that the unit is not the metre."""
MAX_COORDINATE = 10_000.0
"""Metres. Farther from the origin, float32 no longer resolves a millimetre."""


def size(count: int, what: str) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{what} has {count:,} points; the limit is {MAX_POINTS:,}")


def content(path: Path, limit: int) -> bytes:
    """A file's bytes. A pipe or a device states no size, so at most a megabyte of it is read."""
    with path.open("rb") as file:
        most = min(path.stat().st_size or 10**6, limit)
        if path.stat().st_size > limit or len(data := file.read(most + 1)) > most:
            raise InputError(f"it is larger than {most // 1000:,} kB, the limit.")
    return data


def depth(value: ArrayLike) -> np.ndarray:
    raw = _numbers(value, "depth")
    if raw.ndim == 3 and raw.shape[2] == 1:
        raw = raw[..., 0]
    if raw.ndim != 2 or raw.size == 0:
        raise InputError(f"depth must be an (H, W) image, not of shape {raw.shape}")
    size(raw.size, "depth")
    if raw.dtype.kind != "f":
        raise InputError(f"depth must be float metres, not {raw.dtype}; divide millimetres by 1000")
    valid = (raw > 0) & (raw < np.inf)
    readings = _sample(raw.ravel())[_sample(valid.ravel())]
    if readings.size < 200:
        readings = raw[valid]
    if readings.size == 0:
        raise InputError("depth has no valid reading: every pixel is 0, negative, NaN or infinite")
    typical = float(np.median(_sample(readings)))
    if typical > MAX_TYPICAL_RANGE:
        raise InputError(f"depth is not in metres: its median is {typical:.0f} (millimetres?)")
    metres = np.zeros(raw.shape, np.float32)
    np.copyto(metres, raw, "same_kind", where=valid & (raw < MAX_COORDINATE))
    return metres


def intrinsics(value: ArrayLike) -> np.ndarray:
    K = _numbers(value, "the intrinsics K").astype(np.float64)
    if K.shape not in ((3, 3), (9,)):
        raise InputError(f"the intrinsics K must be 3x3, not of shape {K.shape}")
    K = K.reshape(3, 3)
    if not ((abs(K) < 1e9).all() and K[0, 0] > 1e-3 and K[1, 1] > 1e-3):
        raise InputError(
            f"the intrinsics are unusable (fx={K[0, 0]:g}, fy={K[1, 1]:g}, cx={K[0, 2]:g}, "
            f"cy={K[1, 2]:g}); is the camera calibrated?"
        )
    if K[2, :2].any():
        raise InputError("the intrinsics K are transposed: cx and cy belong in the last column")
    return K


def pose(value: ArrayLike | None) -> np.ndarray | None:
    if value is None:
        return None
    matrix = _numbers(value, "camera_to_world").astype(np.float64)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        raise InputError("camera_to_world must be a finite 4x4 matrix")
    rotation = matrix[:3, :3]
    skew = max(abs(rotation @ rotation.T - np.eye(3)).max(), abs(matrix[3] - [0, 0, 0, 1]).max())
    if skew > 0.01 or np.linalg.det(rotation) < 0:
        raise InputError(
            "camera_to_world is not a rigid transform: it needs a right-handed rotation, "
            "the translation in the last column and 0 0 0 1 as the last row"
        )
    return matrix


def colors(value: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """RGB, RGBA or grey, as bytes or as floats from 0 to 1, for points of `shape`."""
    if value is None:
        return None
    rgb = _numbers(value, "colour")
    if rgb.shape == shape:
        rgb = np.broadcast_to(rgb[..., None], (*shape, 3))
    if rgb.shape not in ((*shape, 3), (*shape, 4)):
        raise InputError(
            f"colour and depth differ in size: colour has shape {rgb.shape}, expected {(*shape, 3)}"
        )
    rgb = rgb[..., :3]
    if rgb.dtype != np.uint8:
        rgb = np.nan_to_num(rgb)
        if rgb.min() < 0 or rgb.max() > 255:
            raise InputError(f"colour must be 0 to 255, not {rgb.min():g} to {rgb.max():g}")
        rgb = np.rint(rgb * 255 if rgb.dtype.kind == "f" and rgb.max() <= 1 else rgb)
    return rgb.astype(np.uint8, order="C")


def cloud(value: ArrayLike, rgb: ArrayLike | None) -> tuple[np.ndarray, np.ndarray | None]:
    """An organised cloud keeps its grid, with NaN holes; any other loses its non-finite points."""
    raw = _numbers(value, "the cloud")
    if raw.ndim not in (2, 3) or raw.shape[-1] != 3:
        raise InputError(f"a cloud must have shape (N, 3) or (H, W, 3), not {raw.shape}")
    size(math.prod(raw.shape[:-1]), "the cloud")
    with np.errstate(over="ignore"):
        raw = raw.astype(np.float32, copy=False)
    x, y, z = np.moveaxis(raw, -1, 0)
    valid = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
    organised = raw.ndim == 3 and min(raw.shape[:2]) > 1
    if organised:
        valid &= (x != 0) | (y != 0) | (z != 0)  # RealSense marks holes with the origin.
    if not valid.any():
        raise InputError("the cloud has no valid point: it is empty, or all NaN or infinite")
    _check_metres(raw.reshape(-1, 3)[_sample(np.flatnonzero(valid))])
    color = colors(rgb, valid.shape)
    if not organised:
        return raw[valid], None if color is None else color[valid]
    xyz = raw.copy()
    xyz[~valid] = np.nan
    return xyz, color


def _check_metres(points: np.ndarray) -> None:
    middle = np.median(points, axis=0)
    spread = float(np.median(np.linalg.norm(points.astype(np.float64) - middle, axis=1)))
    if spread > MAX_TYPICAL_RANGE:
        raise InputError(
            f"the cloud's units cannot be metres: half its points lie over {spread:.0f} units "
            "from its middle (millimetres?)"
        )
    if abs(middle).max() > MAX_COORDINATE:
        raise InputError(
            f"the cloud lies {abs(middle).max():.0f} units from its origin; give it in metres, "
            f"within {MAX_COORDINATE:.0f} m of the origin"
        )


def _numbers(value: ArrayLike, what: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"{what} is not a regular array: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"{what} must be an array of numbers")
    return array


def _sample(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // 1024 + 1]
