"""A part as lines in space, for pictures and for RViz."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import EDGES, transform
from leo_ros.perception.parts import PANELS, Part

Color = tuple[int, int, int]
_PANEL, _FITTING, _JOINT, _GRASP = (70, 200, 255), (255, 215, 50), (255, 80, 200), (90, 255, 120)
_HAND = np.array(
    [
        [(0, -0.03, 0), (0, -0.03, -0.05)],
        [(0, 0.03, 0), (0, 0.03, -0.05)],
        [(0, -0.03, -0.05), (0, 0.03, -0.05)],
        [(0, 0, -0.05), (0, 0, -0.09)],
    ]
)


def sketch(part: Part) -> dict[str, tuple[np.ndarray, Color]]:
    """Under "boxes", "joints" and "grasps": (N, 2, 3) ends of lines, and their colour."""
    drawn = {"boxes": (part.corners[EDGES], _PANEL if part.label in PANELS else _FITTING)}
    if part.motion != "fixed":
        drawn["joints"] = _joint(part), _JOINT
    if part.grasp is not None:
        turn = Rotation.from_quat(part.grasp.orientation).as_matrix()
        drawn["grasps"] = part.grasp.position + _HAND @ turn.T, _GRASP
    return drawn


def _joint(part: Part) -> np.ndarray:
    """An arrow along the way that the part's face opens, and a hinge's axis."""
    length = float(np.clip(part.size.max() / 2, 0.03, 0.2))
    start, amount, lines = part.corners[4:].mean(0), length, []
    if part.pivot is not None:
        radii = np.linalg.norm(np.cross(part.axis, part.corners - part.pivot), axis=1)
        if np.linalg.norm(np.cross(part.axis, start - part.pivot)) < radii.max() / 4:
            start = part.corners[4:][radii[4:].argmax()]  # A knob turns about its own middle.
        along = (part.corners - part.pivot) @ part.axis
        ends = np.array([[along.min() - length / 4], [along.max() + length / 4]])
        amount, lines = 0.7, [part.pivot + ends * part.axis]
    way = [transform(part.joint.by(each), start) for each in np.linspace(0, amount, 7)]
    back = way[-2] - way[-1]
    side = max((np.cross(back, axis) for axis in part.box.axes.T), key=np.linalg.norm) / 2
    head = [(way[-1], way[-1] + back + sign * side) for sign in (-1, 1)]
    return np.array([*lines, *pairwise(way), *head])
