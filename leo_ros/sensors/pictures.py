"""Compressed images, of messages and of files."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from leo_ros.errors import InputError
from leo_ros.sensors import checks

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP")
"""Not all of Pillow's: for some it runs another program."""


def decode(data: Any, mode: str | None = None) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            checks.size(image.width * image.height, "the image")
            return np.asarray(image.convert(mode) if mode else image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"the image is over the limit of {checks.MAX_POINTS:,} points") from error
    except Exception as error:  # Pillow's decoders fail in many ways.
        raise InputError(f"the compressed image is damaged or truncated ({error})") from error
