"""The robot's own arm, recognised without a model of it."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.kernels import components, summarize
from leo_ros.perception.segmentation.parts import Parts
from leo_ros.perception.segmentation.seams import HIDDEN, TOUCH

_BASE_RADIUS = 0.2
"""How far from the world's origin the foot of an arm may reach."""
_ALOFT = 0.06
"""The height over the support from which a body can be said to hang."""


def find_arm(
    parts: Parts,
    foot: np.ndarray,
    grounded: np.ndarray,
    cropped: np.ndarray | None,
    base: np.ndarray | None,
) -> np.ndarray:
    """The parts of any body that hangs into view, or rises out of it from the robot's base.

    For each part: `foot` is its height over the main support, `grounded` whether it touches any
    support or wall, and `cropped` whether it reaches the edge of the image, if there is one.
    `base` is the world's origin in levelled axes.
    """
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    touch = counts[:, TOUCH] > 0
    body = components(len(foot), a[touch], b[touch])
    count = body.max() + 1
    cut = np.bincount(body, cropped) > 0 if cropped is not None else np.zeros(count, bool)
    values = np.column_stack([parts.low, parts.high, foot, parts.facet]).astype(np.float32)
    _, _, least, most = summarize(body, values, count)
    low, high, lift = least[:, :3], most[:, 3:6], least[:, 6]
    floating = (lift > _ALOFT) & (np.bincount(body, grounded) == 0)
    arm = floating & (most[:, 7] < 0.4 * np.bincount(body, parts.size))  # unlike a screen or shelf
    if cropped is None:
        for k in np.flatnonzero(arm):
            under = np.maximum(low - high[k], low[k] - high)[:, :2].max(axis=1) < 0.02
            arm[k] = not (under & ~floating & (high[:, 2] > low[k, 2] - 0.1)).any()
    else:
        # What stands behind something else only seems to hang.
        screened = (counts[:, HIDDEN] > 0.3 * np.sqrt(parts.size[a])) & ~floating[body[b]]
        arm[body[a[screened & (parts.centre[b, 2] < parts.centre[a, 2])]]] = False
        arm &= cut
    at_base = np.zeros(count, bool)
    if base is not None:
        at_base = _at_base(parts, body, base) & (low[:, 2] > base[2] - 0.05)
        tall = 0.12 if arm.any() else np.where(cut, 0.25, 0.45)
        arm |= at_base & (high[:, 2] - low[:, 2] > tall)
    if arm.any():
        # Links that the rest of the arm cuts off from view.
        near = np.maximum(low[body[a]] - high[body[b]], low[body[b]] - high[body[a]]).max(axis=1)
        linked = (floating[body[a]] & ((near < 0.05) | (lift[body[a]] > 0.25))) | at_base[body[a]]
        for _ in range(2):
            arm[body[a[arm[body[b]] & linked]]] = True
    return arm[body]


def _at_base(parts: Parts, body: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Bodies whose whole foot is at the base."""
    count = body.max() + 1
    foot = parts.points[:, 2] < base[2] + 0.05
    reach = np.hypot(*(parts.points[foot, :2] - base[:2]).T)
    owner = body[parts.labels[foot]]
    near = np.bincount(owner, reach < _BASE_RADIUS / 2, count) > 0
    return near & (np.bincount(owner, reach > _BASE_RADIUS, count) == 0)
