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
_HIGH, _SLIM = 0.25, 0.05


def find_arm(
    parts: Parts,
    foot: np.ndarray,
    grounded: np.ndarray,
    cropped: np.ndarray | None,
    base: np.ndarray | None,
) -> np.ndarray:
    """The parts of any body that hangs into view, or rises out of it from the robot's base.

    For each part: `foot` is its height over the main support, `grounded` whether it touches any
    support or wall, and `cropped` the lowest z at which the edge of the image cuts it (infinite
    if nowhere; None for a cloud). `base` is the world's origin in levelled axes.
    """
    a, b, counts = parts.seams.first, parts.seams.second, parts.seams.counts
    touch = counts[:, TOUCH] > 0
    body = components(len(foot), a[touch], b[touch])
    count = body.max() + 1
    edge = np.full(len(foot), np.inf) if cropped is None else cropped
    values = np.column_stack([parts.low, parts.high, foot, parts.facet, edge]).astype(np.float32)
    _, _, least, most = summarize(body, values, count)
    low, high, lift = least[:, :3], most[:, 3:6], least[:, 6]
    cut = least[:, 8] < np.inf
    floating = (lift > _ALOFT) & (np.bincount(body, grounded) == 0)
    # A screen or a shelf is flat and broad. In noisy depth a thin tool is flat too.
    slim = np.sort(high - low, axis=1)[:, 1] < _SLIM
    arm = floating & (slim | (most[:, 7] < 0.4 * np.bincount(body, parts.size)))
    if cropped is None:
        for k in np.flatnonzero(arm):
            under = np.maximum(low - high[k], low[k] - high)[:, :2].max(axis=1) < 0.02
            arm[k] = not (under & ~floating & (high[:, 2] > low[k, 2] - 0.1)).any()
    else:
        # What stands behind something else only seems to hang.
        screened = (counts[:, HIDDEN] > 0.3 * np.sqrt(parts.size[a])) & ~floating[body[b]]
        arm[body[a[screened & (parts.centre[b, 2] < parts.centre[a, 2])]]] = False
        ends = least[:, 8] > low[:, 2] + 0.03  # its lower end is in view
        arm &= cut & (ends | (slim & (lift > _HIGH)))
    height = high[:, 2] - low[:, 2]
    if base is not None:
        rooted = _at_base(parts, body, base) & (low[:, 2] > base[2] - 0.05)
        arm |= rooted & (height > (0.12 if arm.any() else np.where(cut, 0.25, 0.45)))
    else:
        rooted = np.zeros(count, bool)
        arm |= _like_a_boom(parts, body, low, high, cut, arm) & ~floating
    for _ in range(2 if arm.any() else 0):  # links that the rest of the arm cuts off from view
        gaps = np.maximum(low[:, None] - high[arm], low[arm] - high[:, None]).max(axis=2)
        near = gaps.min(axis=1) < 0.08
        adjoining = np.bincount(body[a], arm[body[b]], count) > 0
        adjoining |= (gaps.min(axis=1) < 0.25) & (cropped is None)
        arm |= adjoining & (rooted | (floating & (near | (lift > _HIGH))))
    return arm[body]


def _like_a_boom(
    parts: Parts,
    body: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cut: np.ndarray,
    hanging: np.ndarray,
) -> np.ndarray:
    """With no known base: tall bodies on a small foot that arch out of view or go up behind one
    that hangs."""
    owner = body[parts.labels]
    foot = np.where(parts.points[:, 2] < low[owner, 2] + 0.05, owner, -1)
    _, _, least, most = summarize(foot, np.ascontiguousarray(parts.points), len(low))
    stance, extent = (most - least)[:, :2].max(axis=1), high - low
    behind = np.bincount(body[parts.seams.first], hanging[body[parts.seams.second]], len(low)) > 0
    arches = cut & (extent[:, :2].max(axis=1) > stance + 0.35) & (extent[:, 2] > 0.4)
    goes_on = (behind | (cut & hanging.any())) & (extent[:, 2] > 0.3)
    return (stance < 0.25) & (arches | goes_on)


def _at_base(parts: Parts, body: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Bodies whose foot is at the base."""
    count = body.max() + 1
    foot = parts.points[:, 2] < base[2] + 0.05
    reach = np.hypot(*(parts.points[foot, :2] - base[:2]).T)
    owner = body[parts.labels[foot]]
    near = np.bincount(owner, reach < _BASE_RADIUS / 2, count) > 0
    return near & (np.bincount(owner, (reach > _BASE_RADIUS) - 0.1, count) < 0)
