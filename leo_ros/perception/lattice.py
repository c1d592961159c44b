"""The image behind a cloud that is a depth image with its holes removed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors.frame import Frame

_NARROWEST = 0.6
"""Width of the view at 1 m. Anything narrower was cut out of a scene, and has no image border."""
_MAX_PIXELS = 4_000_000


class Raster:
    """A frame in the form that is best to work on, and the way there and back for its masks."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self._shape = frame, frame.shape
        self._pixels = _pixels(frame.xyz) if len(frame.shape) == 1 else None
        if self._pixels is not None:
            rgb = None if frame.rgb is None else self._scatter(frame.rgb, 0)
            self.frame = replace(frame, cloud=self._scatter(frame.xyz, np.nan), rgb=rgb)

    def mask(self, name: str, mask: np.ndarray | None) -> np.ndarray | None:
        """A caller's mask, checked and laid out like `frame`."""
        if mask is None:
            return None
        mask = np.asarray(mask)
        if mask.shape != self._shape:
            raise InputError(f"{name} has shape {mask.shape}, but the frame has {self._shape}")
        if mask.dtype.kind not in "biu":
            raise InputError(f"{name} must hold integers or booleans, not {mask.dtype}")
        return mask if self._pixels is None else self._scatter(mask, 0)

    def restore(self, ids: np.ndarray) -> np.ndarray:
        """Lay `ids` out like the caller's frame."""
        return ids if self._pixels is None else ids[self._pixels]

    def _scatter(self, values: np.ndarray, blank: float) -> np.ndarray:
        assert self._pixels is not None
        rows, columns = self._pixels
        shape = rows.max() + 1, columns.max() + 1
        image = np.full((shape[0] * shape[1], *values.shape[1:]), blank, values.dtype)
        image[rows * shape[1] + columns] = values
        return image.reshape(*shape, *values.shape[1:])


def _pixels(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each point's row and column, if their rays from the origin form a regular grid about z."""
    x, y, z = points.T
    if not 2000 < len(z) <= _MAX_PIXELS or not (z.min() > 0.01 or z.max() < -0.01):
        return None
    across = x / np.abs(z)
    columns = _steps(across) if np.ptp(across) > _NARROWEST else None
    rows = None if columns is None else _steps(y / z)
    if rows is None or columns is None or (rows.max() + 1) * (columns.max() + 1) > _MAX_PIXELS:
        return None
    return rows, columns


def _steps(values: np.ndarray) -> np.ndarray | None:
    """Whole numbers from 0 of which `values` are a linear function, if there are any."""
    sample = np.sort(np.random.default_rng(0).choice(values, 20_000)).astype(float)
    gaps = np.diff(sample)
    wide = gaps[gaps > 2e-4]
    if len(wide) < 30:
        return None
    counts = np.cumsum(np.rint(np.r_[0, gaps] / np.median(wide)))
    step, start = np.polyfit(counts, sample, 1)
    exact = (values - np.float32(start)) / np.float32(step)
    steps = np.rint(exact)
    if np.abs(exact - steps).mean() > 0.05 or np.ptp(steps) > 10_000:
        return None
    return (steps - steps.min()).astype(np.int64)
