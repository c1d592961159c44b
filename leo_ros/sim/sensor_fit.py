"""The sensor model that a recording shows. docs/sim-to-real.md says how each term is measured."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares, nnls

from leo_ros.perception.lattice import Raster
from leo_ros.perception.pinhole import find_pinhole
from leo_ros.perception.segmentation.grid import depth_image
from leo_ros.sensors.frame import Frame
from leo_ros.sim.sensor import RANGES, TYPICAL, SensorModel, extremes, invert
from leo_ros.sim.sensor_edges import Crossings, find_crossings

MAX_FRAMES = 32
"""Of a longer recording, so many are measured at most, evenly spread."""
_TILE = 48
_LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16])
_FEWEST_CROSSINGS, _FEWEST_PIXELS = 30, 500
Terms = dict[str, float]


class _Reading(NamedTuple):
    """What one frame shows. NaN stands for nothing."""

    step: float
    bends: np.ndarray
    """For each whole tile and each lag, the variance of inverse depth's second difference."""
    crossings: Crossings
    losses: np.ndarray
    """The sums of products of 1, darkness, highlight and loss, over the pixels of surfaces."""
    color_noise: float


def measure(frames: Iterable[Frame]) -> Terms:
    """The terms that one camera's frames reveal: none, if they hold no depth image."""
    readings: list[_Reading | None] = []
    changes, stride, previous = [], 1, None
    for number, given in enumerate(frames):
        if number % stride == 0:
            readings.append(_read(Raster(given).frame))
            if len(readings) > MAX_FRAMES:
                readings, stride = readings[::2], 2 * stride
        thumbnail = None if given.rgb is None else given.thumbnail((24, 32))
        if previous is not None and thumbnail is not None:
            changes.append(_brightening(previous, thumbnail))
        previous = thumbnail
    if not (usable := [reading for reading in readings if reading is not None]):
        return {}
    steps, bends, crossings, losses, colors = zip(*usable, strict=True)
    terms = {"quantisation": _median(steps), "color_noise": _median(colors)}
    terms |= _noise(np.vstack(bends), terms["quantisation"])
    terms |= _edges(Crossings(*np.hstack(crossings))) | _holes(np.sum(losses, axis=0))
    if np.isfinite(changes).sum() >= 5:
        terms["flicker"] = _median(np.abs(changes)) / (0.6745 * 2**0.5)
    return {name: float(np.clip(x, *RANGES[name])) for name, x in terms.items() if np.isfinite(x)}


def combine(recordings: Sequence[Terms]) -> tuple[SensorModel, list[str]]:
    """Each term's median over the recordings, and the terms that none revealed."""
    terms: dict[str, Any] = {}
    for name in RANGES:
        if values := [each[name] for each in recordings if name in each]:
            # Cameras have their projector on either side, and those must not cancel.
            terms[name] = float(f"{np.copysign(np.median(np.abs(values)), np.median(values)):.3g}")
    return replace(TYPICAL, **terms), [name for name in RANGES if name not in terms]


def _read(frame: Frame) -> _Reading | None:
    camera = find_pinhole(frame)
    if camera is None or min(frame.shape) < _TILE or frame.valid.sum() < _TILE**2:
        return None
    depth = depth_image(frame, camera)
    inverse, valid = invert(depth), depth > 0
    tiles = _tiles(np.where(valid, inverse, np.nan))
    tiles = tiles[np.isfinite(tiles).mean(axis=(1, 2)) > 0.75]
    bends = np.stack([np.nanmean(_bend(tiles, lag) ** 2, axis=1) for lag in _LAGS], axis=1)
    noise = np.sqrt(np.percentile(bends[:, -1], 25) / 6) if len(bends) else TYPICAL.noise
    crossings, level = find_crossings(inverse, camera.K[0, 0], noise)
    causes, color_noise = np.zeros((*depth.shape, 4), np.float32), np.nan
    causes[..., 0], causes[..., 3] = 1, ~valid
    if frame.rgb is not None:
        color_noise = _color_noise(frame.rgb)
        if valid.all() or np.ptp(frame.rgb[~valid]):  # Some drivers blank the colour of a hole.
            causes[..., 1], causes[..., 2] = extremes(frame.rgb)
    surface = causes[level].astype(float)
    return _Reading(_step(depth[valid]), bends, crossings, surface.T @ surface, color_noise)


def _tiles(image: np.ndarray) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(image, (_TILE, _TILE), axis=(0, 1))
    return windows[::_TILE, ::_TILE].reshape(-1, _TILE, _TILE)


def _bend(tiles: np.ndarray, lag: int) -> np.ndarray:
    """Each tile's second differences, down and across. A plane has none."""
    both = np.stack([tiles, tiles.swapaxes(1, 2)], axis=1)
    bend = both[..., 2 * lag :] - 2 * both[..., lag:-lag] + both[..., : -2 * lag]
    return bend.reshape(len(tiles), 2 * _TILE * (_TILE - 2 * lag))


def _step(depths: np.ndarray) -> float:
    """From the far half of the depths that occur, where rounding to millimetres matters least."""
    levels = np.unique(depths).astype(float)
    levels = levels[np.diff(levels, prepend=0) > 1e-5 * levels]
    gaps = -np.diff(1 / levels[len(levels) // 2 :])
    if len(gaps) < 8:
        return np.nan
    step = gaps[gaps < 1.6 * np.percentile(gaps, 25)].mean()
    return float(step) if step > 1e-4 else 0.0


def _noise(bends: np.ndarray, step: float) -> Terms:
    """From the flat tiles: those that bend little more than the flattest quarter."""
    if len(bends) < 4:
        return {}
    flat = bends[:, -1] <= 3 * np.percentile(bends[:, -1], 25)
    seen, rounding = np.sqrt(bends[flat].mean(axis=0)), np.nan_to_num(step) / np.sqrt(12)
    if seen.min() < 1e-5:
        return {"noise": 0.0}

    def misfit(guess: np.ndarray) -> np.ndarray:
        size, grain, white = guess
        near, far = (np.exp(-((k * _LAGS / grain) ** 2) / 4) for k in (1, 2))
        variance = (size * seen[-1]) ** 2 * (6 - 8 * near + 2 * far) + 6 * (white * rounding) ** 2
        return np.sqrt(variance) / seen - 1

    bounds = (0, RANGES["grain"][0], 0), (10, RANGES["grain"][1], 1)
    size, grain, white = least_squares(misfit, (0.4, 2, 0.5), bounds=bounds).x
    variance = (size * seen[-1]) ** 2 + (white**2 - 1) * rounding**2
    return {"noise": np.sqrt(max(variance, 0)), "grain": grain}


def _edges(found: Crossings) -> Terms:
    """A shadow falls on one side of things and grows with the jump. The ragged gap does neither."""
    terms = {}
    sides = np.array([side * found.rightward > 0.9 for side in (1, -1)])
    if sides.sum(axis=1).min() >= _FEWEST_CROSSINGS:
        level = sides.any(axis=0)
        jumps, gaps = (sides * found.jump)[:, level], found.gap[level]

        def misfit(guess: np.ndarray) -> np.ndarray:
            """A shadow covers some of the far half of the ragged gap."""
            half, shadow = guess[0], guess[1:] @ jumps
            return half + shadow + half * np.exp(-shadow / half) - gaps

        start, bounds = (1, 0.03, 0.03), ((0.01, 0, 0), np.inf)
        _, left, right = least_squares(misfit, start, bounds=bounds, loss="soft_l1", f_scale=5).x
        terms["baseline"] = left - right
    unshadowed = found.rightward * np.sign(terms.get("baseline", 0)) <= 0
    if unshadowed.sum() >= _FEWEST_CROSSINGS:
        terms["edge_holes"] = found.gap[unshadowed].mean()
    if np.isfinite(found.between).sum() >= _FEWEST_CROSSINGS:
        terms["flying_pixels"] = np.nanmean(found.between)
    return terms


def _holes(sums: np.ndarray) -> Terms:
    """The least-squares line from a pixel's looks to its loss."""
    if not len(shown := np.flatnonzero(np.diag(sums)[:3] >= _FEWEST_PIXELS)):
        return {}
    root = np.linalg.cholesky(sums[np.ix_(shown, shown)] + 1e-6 * np.eye(len(shown)))
    shares, _ = nnls(root.T, np.linalg.solve(root, sums[shown, 3]))
    return dict(zip(np.take(["holes", "dark_holes", "shiny_holes"], shown), shares, strict=True))


def _color_noise(rgb: np.ndarray) -> float:
    """From the plainest unclipped tiles. Next pixels are skipped, as a demosaic ties them."""
    tiles = _tiles(rgb).astype(np.float32)
    tiles = tiles[((tiles > 0) & (tiles < 255)).all(axis=(1, 2))]
    return float(np.percentile(_bend(tiles, 2).std(axis=1), 25)) / 6**0.5 if len(tiles) else np.nan


def _brightening(before: np.ndarray, after: np.ndarray) -> float:
    """The log gain between two thumbnails, if they are of one view."""
    both = np.stack([before, after]).astype(float)
    near = both[..., 3]
    same = (near > 0).all(axis=0) & (abs(near[0] - near[1]) <= 1 + 0.02 * near[0])
    if same.sum() <= 0.7 * (near[0] > 0).sum():
        return np.nan
    old, new = both[:, same & (both[..., :3] < 250).all(axis=(0, 3)), :3].sum(axis=2) + 1
    return _median(np.log(new / old))


def _median(values: Iterable[float]) -> float:
    known = [value for value in values if np.isfinite(value)]
    return float(np.median(known)) if known else np.nan
