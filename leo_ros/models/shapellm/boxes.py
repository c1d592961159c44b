"""Boxes as ShapeLLM writes them: eight corners, `[[x, y, z], ...]`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

import numpy as np

_NUMBER = r"\s*[-+]?(?:\d+(?:\.\d*)?|\.\d+)\s*"
_CORNER = rf"\s*\[{_NUMBER},{_NUMBER},{_NUMBER}\]\s*"
BOX = re.compile(rf"\[{_CORNER}(?:,{_CORNER}){{7}}\]")


def _corners(box: str) -> np.ndarray:
    return np.array([float(number) for number in re.findall(_NUMBER, box)]).reshape(8, 3)


def parse(text: str) -> np.ndarray:
    """(K, 8, 3): the complete boxes in `text`."""
    return np.array([_corners(box) for box in BOX.findall(text)]).reshape(-1, 8, 3)


def write(boxes: np.ndarray, decimals: int = 2) -> str:
    """(K, 8, 3) corners as text."""
    return " and ".join(json.dumps((box.round(decimals) + 0.0).tolist()) for box in boxes)


def convert(text: str, move: Callable[[np.ndarray], np.ndarray], decimals: int) -> str:
    """`text` with the corners of each box moved."""
    return BOX.sub(lambda box: write(move(_corners(box[0]))[None], decimals), text)
