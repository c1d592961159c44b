"""Names the colour of a surface from its pixels, allowing for shade."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.spatial.distance import cdist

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

_LIGHT = np.linspace(0.5, 1.15, 14)
_SHADE_COST = (np.log(_LIGHT / 0.92) * 22) ** 2
_MOST_PIXELS = 256


def _lab(rgb: np.ndarray) -> np.ndarray:
    scaled = np.clip(rgb / 255, 0, 1).astype(np.float32).reshape(1, -1, 3)
    return cv2.cvtColor(scaled, cv2.COLOR_RGB2Lab)[0]


_PAINT_NAMES = np.repeat(np.arange(len(COLORS)), [len(paints) for paints in PAINTS.values()])
_LIT = _lab(np.concatenate(list(PAINTS.values()))[:, None] * _LIGHT[:, None])


def name_color(pixels: np.ndarray) -> str:
    """The colour that most of the (N, 3) uint8 pixels vote for."""
    return COLORS[color_shares(pixels).argmax()]


def color_shares(pixels: np.ndarray) -> np.ndarray:
    """The share of the votes for each of `COLORS`."""
    sample = pixels[:: len(pixels) // _MOST_PIXELS + 1].astype(np.float32)
    # Pixels of one hue are one paint under varying light: judge each as its best-lit kin.
    brightness = sample.max(axis=1) + 8
    hue = (sample + 8) / brightness[:, None]
    kin = (cdist(hue, hue, "chebyshev") < 0.08) & (brightness < 1.8 * brightness[:, None])
    ranked = np.sort(np.where(kin, brightness, 0), axis=1)
    lit = ranked[np.arange(len(sample)), -1 - kin.sum(axis=1) // 6]
    cost = cdist(_lab(hue * lit[:, None] - 8), _LIT, "sqeuclidean")
    cost += np.tile(_SHADE_COST, len(_PAINT_NAMES))
    paints = cost.argmin(axis=1) // len(_LIGHT)
    return np.bincount(_PAINT_NAMES[paints], minlength=len(COLORS)) / len(sample)
