"""Names the colour of a surface from its pixels, allowing for shade and for the camera's gain."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from leo_ros.perception.kernels import kernel
from leo_ros.perception.scene import SceneObject

# sRGB of each colour in full light: saturated, dark, pale and muted (Tableau 10) versions.
PAINTS: dict[str, list[tuple[int, int, int]]] = {
    "red": [(230, 25, 25), (255, 87, 89), (200, 45, 55), (150, 20, 30), (225, 60, 40)],
    "orange": [(255, 130, 0), (242, 142, 43), (240, 105, 30), (255, 170, 80)],
    "yellow": [(255, 235, 20), (237, 201, 72), (245, 200, 10), (250, 240, 140), (215, 220, 60)],
    "green": [(30, 170, 50), (89, 169, 79), (20, 100, 45), (140, 200, 50), (110, 130, 50),
              (160, 220, 150), (20, 160, 100)],
    "cyan": [(20, 220, 225), (118, 183, 178), (20, 145, 145), (70, 210, 195), (165, 225, 225)],
    "blue": [(25, 60, 220), (78, 121, 167), (25, 35, 110), (30, 125, 215), (125, 175, 235),
             (65, 75, 160)],
    "purple": [(130, 40, 170), (176, 122, 161), (90, 35, 115), (175, 140, 220), (180, 50, 180)],
    "pink": [(255, 157, 167), (255, 105, 180), (250, 195, 210), (240, 50, 145)],
    "brown": [(130, 75, 30), (156, 117, 95), (90, 55, 35), (185, 140, 90), (165, 105, 70),
              (205, 175, 135)],
    "black": [(15, 15, 15), (42, 42, 45), (35, 30, 45)],
    "white": [(255, 255, 255), (235, 235, 235), (245, 240, 230), (228, 234, 250),
              (215, 215, 215)],
    "gray": [(186, 176, 172), (160, 160, 160), (125, 125, 125), (90, 90, 92), (135, 140, 152)],
}  # fmt: skip
COLORS = tuple(PAINTS)

_RGB = np.concatenate(list(PAINTS.values()))
_PAINT_NAMES = np.repeat(np.arange(len(COLORS)), [len(paints) for paints in PAINTS.values()])
_LIGHT = np.linspace(0.5, 1.15, 14)
_SHADE_COST = np.tile((np.log(_LIGHT / 0.92) * 22) ** 2, len(_RGB))
_MOST_PIXELS = 256

Gain = tuple[float, float, float]
"""The log of a camera's gain in each channel: its exposure and tint."""
NEUTRAL: Gain = (0.0, 0.0, 0.0)
_GAINS = np.array(
    [
        level / 10 + 0.06 * (np.array([red, 0, blue]) - (red + blue) / 3)
        for level, red, blue in product(range(-4, 6), range(-2, 3), range(-2, 3))
        if abs(red - blue) <= 2
    ]
)
_GAIN_COST = ((_GAINS.mean(axis=1) / 0.15) ** 2 + 3 * _GAINS.var(axis=1) / 0.04**2) / 2
"""Against the spread from camera to camera. Like the other costs of a gain, a log-likelihood."""
_EVIDENCE = 6.0
"""What a gain must explain before it is believed. Paints that are not listed give less."""
_MOST_WITNESSES, _MOST_LOOKED_AT = 12, 64
_main_paints: WeakKeyDictionary[SceneObject, tuple[int, ...]] = WeakKeyDictionary()


def name_color(pixels: np.ndarray, gain: Gain = NEUTRAL) -> str:
    """The colour that most of the (N, 3) uint8 pixels vote for."""
    return COLORS[color_shares(pixels, gain).argmax()]


def color_shares(pixels: np.ndarray, gain: Gain = NEUTRAL) -> np.ndarray:
    """The share of the votes for each of `COLORS`."""
    lit, _ = _best_lit(pixels, _MOST_PIXELS)
    paints = _cheapest(_lab(lit), _palette(gain), _SHADE_COST) // len(_LIGHT)
    return np.bincount(_PAINT_NAMES[paints], minlength=len(COLORS)) / len(lit)


def scene_gain(objects: Sequence[SceneObject]) -> Gain:
    """The gain under which the objects' main paints are most like listed ones.

    A light gray bowl under a long exposure has the pixels of a white one. Its neighbours tell.
    """
    witnesses: list[tuple[int, ...]] = []
    for item in objects[:_MOST_LOOKED_AT]:
        if item.colors is None or len(witnesses) == _MOST_WITNESSES:
            continue
        if (paint := _main_paints.get(item)) is None:
            paint = _main_paints[item] = _main_paint(item.colors)
        # A heap of one paint is one witness.
        if all(max(abs(a - b) for a, b in zip(paint, x, strict=True)) > 25 for x in witnesses):
            witnesses.append(paint)
    if len(witnesses) < 3:
        return NEUTRAL
    cost = _GAIN_COST + sum(map(_misfit, witnesses))
    best = cost.argmin()
    return tuple(_GAINS[best]) if cost[_GAIN_COST.argmin()] - cost[best] > _EVIDENCE else NEUTRAL


def _main_paint(pixels: np.ndarray) -> tuple[int, ...]:
    """The commonest paint of a surface, as the camera shows it in full light."""
    lit, kin = _best_lit(pixels, _MOST_PIXELS // 4)
    return tuple(np.median(lit[kin[kin.sum(axis=1).argmax()]], axis=0).round().astype(int).tolist())


@lru_cache(4096)
def _misfit(paint: tuple[int, ...]) -> np.ndarray:
    """Under each gain. It rises slowly, so that one odd paint cannot outvote the rest."""
    cost = cdist(_lab(np.array(paint)), _palettes(), "sqeuclidean").reshape(len(_GAINS), -1)
    return 2.5 * np.log1p((cost + _SHADE_COST).min(axis=1) / 15)


@cache
def _palette(gain: Gain) -> np.ndarray:
    """Every paint in every light."""
    return _lab(_RGB[:, None] * _LIGHT[:, None] * np.exp(gain))


@cache
def _palettes() -> np.ndarray:
    return np.concatenate([_palette(tuple(gain)) for gain in _GAINS], dtype=float)


def _best_lit(pixels: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Pixels of one hue are kin: one paint under varying light. Gives each as its best-lit kin."""
    sample = pixels[:: len(pixels) // most + 1].astype(np.float32) + 8
    return _kinship(np.ascontiguousarray(sample[np.argsort(-sample.max(axis=1), kind="stable")].T))


@kernel
def _kinship(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of (3, N) pixels, brightest first. The best-lit is a sixth of the way down the kin."""
    count, brightness = (
        channels.shape[1],
        np.maximum(np.maximum(channels[0], channels[1]), channels[2]),
    )
    red, green, blue = channels[0] / brightness, channels[1] / brightness, channels[2] / brightness
    lit, kin = np.empty((count, 3), np.float32), np.empty((count, count), np.bool_)
    for i in range(count):
        total = 0
        for j in range(count):
            apart = max(abs(red[j] - red[i]), abs(green[j] - green[i]), abs(blue[j] - blue[i]))
            kin[i, j] = (apart < 0.08) & (brightness[j] < 1.8 * brightness[i])
            total += kin[i, j]
        best, left = -1, total // 6 + 1
        while left:
            best += 1
            left -= kin[i, best]
        light = brightness[best]
        lit[i, 0], lit[i, 1], lit[i, 2] = (
            red[i] * light - 8,
            green[i] * light - 8,
            blue[i] * light - 8,
        )
    return lit, kin


@kernel
def _cheapest(pixels: np.ndarray, palette: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """For each pixel, the row with the least squared distance plus `extra`."""
    planes, cost = np.ascontiguousarray(palette.T), np.empty(len(palette), np.float32)
    found, own = np.empty(len(pixels), np.int64), extra.astype(np.float32)
    for i in range(len(pixels)):
        for j in range(len(cost)):
            a, b, c = (
                planes[0, j] - pixels[i, 0],
                planes[1, j] - pixels[i, 1],
                planes[2, j] - pixels[i, 2],
            )
            cost[j] = a * a + b * b + c * c + own[j]
        least = np.int64(1) << 62
        bits = cost.view(np.int32)  # Floats that are not negative sort as their bits do.
        for j in range(len(cost)):
            least = min(least, np.int64(bits[j]) << 16 | j)
        found[i] = least & 0xFFFF
    return found


def _lab(rgb: np.ndarray) -> np.ndarray:
    scaled = np.clip(rgb / 255, 0, 1).astype(np.float32).reshape(1, -1, 3)
    return cv2.cvtColor(scaled, cv2.COLOR_RGB2Lab)[0]
