"""Ways round furniture for the simulated arm, of which only the tool collides."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.sim import ur5
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.geometry import Box

_PROBES = np.array([(0, y, z) for y in (-0.04, 0, 0.04) for z in (-0.01, -0.06, -0.11)])
"""Points within the gripper, from its tip."""
_CLEAR = 0.05
_STEP = 0.04
"""Radians of a joint between two checks."""
_TRIES = 200
_TUCKED = (-2.1, 2.4), (-2.2, 1.6), (-1.6, 2.5)
"""Angles of shoulder and elbow at which the arm turns within a small circle."""


def route(
    kinematics: ur5.Kinematics, start: np.ndarray, goal: np.ndarray, boxes: Sequence[Box]
) -> list[np.ndarray]:
    """The postures to swing through, ending with `goal`. Raises Failure if none are found."""

    def gap(postures: Sequence[np.ndarray]) -> float:
        poses = [kinematics.forward(joints) for joints in postures]
        points = np.concatenate(
            [p.position + Rotation.from_quat(p.orientation).apply(_PROBES) for p in poses]
        )
        return min([points[:, 2].min(), *(box.distance(points).min() for box in boxes)])

    def clear(stops: list[np.ndarray]) -> bool:
        return gap(stops) >= least and all(
            gap(list(np.linspace(a, b, int(np.abs(b - a).max() / _STEP) + 2))) >= least
            for a, b in pairwise([start, *stops])
        )

    least, rng = min(_CLEAR, 0.7 * gap([start, goal])), np.random.default_rng(0)
    if clear([goal]):
        return [goal]
    for attempt in range(_TRIES):
        vias = [np.r_[end[0], _TUCKED[attempt % len(_TUCKED)], end[3:]] for end in (start, goal)]
        if attempt >= 2 * len(_TUCKED):  # From under a door, it must first get out sideways.
            vias = [start, *vias][:: rng.choice([1, 2])]
        stops = [*(via + rng.normal(0, min(0.03 * attempt, 0.4), 6) for via in vias), goal]
        if clear(stops):
            return stops
    raise Failure(Code.UNREACHABLE, "The arm finds no way round the furniture.")
