"""RVL, compressedDepth's faster codec (Wilson, "Fast Lossless Depth Image Compression", 2017)."""

from __future__ import annotations

import numba
import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors import checks


def decode(data: memoryview) -> np.ndarray:
    """(H, W) uint16 from the width, the height and the stream."""
    words = np.frombuffer(data, "<u4", len(data) // 4)
    width, height = words[:2].tolist() if len(words) > 2 else (0, 0)
    checks.size(width * height, "the image")
    pixels = np.zeros(width * height, np.uint16)
    if not (pixels.size and _fill(words[2:].astype(np.int64), pixels)):
        raise InputError("the RVL-compressed image is damaged or truncated")
    return pixels.reshape(height, width)


@numba.njit(cache=True, nogil=True)
def _fill(words: np.ndarray, pixels: np.ndarray) -> bool:
    """The numbers are a count of holes, a count of readings, each reading's step, and so on.

    Each is written three bits to a nibble, lowest first; the fourth bit says that more follow.
    """
    at = number = shift = reading = 0
    left = -1  # Readings to come in this run. At 0 their count is next, and at -1 the holes'.
    for index in range(8 * len(words)):
        nibble = words[index >> 3] >> (28 - 4 * (index & 7)) & 15
        number |= (nibble & 7) << shift
        shift += 3
        if nibble & 8 and shift < 33:
            continue
        if left < 0:
            at, left = at + number, 0
        elif left == 0:
            left = number or -1
        else:
            reading += (number >> 1) ^ -(number & 1)
            pixels[at] = reading
            at, left = at + 1, (left - 1) or -1
        if at >= len(pixels):
            return at == len(pixels)
        number = shift = 0
    return False
