"""What the dense head says about one cell, as slices of its output."""

from __future__ import annotations

from typing import Any

import numpy as np

from leo_ros.perception.parts import CATEGORIES

CLASS = slice(0, 1 + len(CATEGORIES))
"""Logits: no part, then `CATEGORIES`."""
MOTION = slice(CLASS.stop, CLASS.stop + 7)
"""Logits: fixed, sliding along each of the picture's axes, turning about each."""
BOX = slice(MOTION.stop, MOTION.stop + 6)
"""See `faces`."""
PIVOT = slice(BOX.stop, BOX.stop + 2)
"""Where a hinge is, from -1 to 1 across the part."""
OPENED, BEHIND, QUALITY = range(PIVOT.stop, PIVOT.stop + 3)
"""Radians or a share of the part's length; logits of seeing its inside, and of the box's IoU."""
WIDTH = QUALITY + 1
MARGIN = 2.0
"""Pixels by which a cell's middle may lie outside its part."""


def mirrored(output: np.ndarray) -> np.ndarray:
    """(cells, cells, WIDTH), as it would be for the mirror image."""
    output, sides = output[:, ::-1].copy(), [BOX.start, BOX.start + 2]
    output[..., sides] = output[..., sides[::-1]]
    output[..., PIVOT.start] *= -1
    return output


def faces(box: Any, library: Any) -> tuple[Any, Any]:
    """(N, 6) to the part's least and greatest coordinates from the cell, in `Facade.scale` units.

    `library` is NumPy or torch.
    """
    reach = library.exp(box.clip(-6, 4))
    front = 0.02 * box[:, 4:5]
    low = library.hstack([MARGIN - 8 * reach[:, 0:2], front - 0.05 * reach[:, 5:6]])
    return low, library.hstack([8 * reach[:, 2:4] - MARGIN, front])
