"""Where a gripper takes hold of a part: its z towards the part, its fingers closing along y."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import Box, Pose
from leo_ros.perception.parts import PANELS, Part
from leo_ros.skills.tools import Gripper

PLAY = 0.004
"""The least gap between an open finger, or the palm, and the part."""
_RIM = 0.025
"""How much of a board's edge the fingers take."""
_AJAR = 0.06
"""The gap that lets a finger get behind a board."""
_ROUND = 1.3
"""A face whose sides differ by less is taken either way."""
_UP = np.array([0.0, 0.0, 1.0])


def grasp(part: Part, tool: Gripper | None = None) -> Pose | None:
    """The tip's pose, or None if the fingers fit nowhere. A button's is where it is pressed.

    A door, drawer or lid is held by its edge, once it is open; pass its handle if it has one.
    """
    tool, box = tool or Gripper(), part.box
    out = box.axes[:, 2]
    if part.label == "button":
        return _pose(box.center + out * box.size[2] / 2, -out, box.axes[:, 0])
    if (across := _narrow_side(box, tool)) is not None and (
        part.label not in PANELS or part.category == "slider_lid"
    ):
        # As deep as the palm allows, but short of what the part stands on.
        depth = min(tool.depth - 2 * PLAY, max(box.size[2] - PLAY, box.size[2] / 2))
        tip = box.center + out * (box.size[2] / 2 - depth)
        if part.category == "hinge_handle" and part.pivot is not None:
            along = box.axes[:, 1 - across]  # A lever turns best by its far half.
            tip += along * np.sign((box.center - part.pivot) @ along) * box.size[1 - across] / 6
        return _pose(tip, -out, box.axes[:, across])
    return _edge(part, tool) if part.label in PANELS else None


def span(part: Part, pose: Pose) -> float:
    """How wide the part's box is between the fingers."""
    closing = Rotation.from_quat(pose.orientation).apply([0, 1, 0])
    return float(np.abs(closing @ part.box.axes) @ part.size)


def _narrow_side(box: Box, tool: Gripper) -> int | None:
    """The axis of the face to close along. Of equals the level one, as the hand is then flat."""
    sides = box.size[:2]
    fitting = np.flatnonzero((sides < tool.opening - 2 * PLAY) & (sides <= _ROUND * sides.min()))
    return min(fitting.tolist(), key=lambda i: round(abs(box.axes[2, i]), 1), default=None)


def _edge(part: Part, tool: Gripper) -> Pose | None:
    box, out = part.box, part.box.axes[:, 2]
    if part.label == "drawer":
        way, middle, gap = _UP, box.center + out * (box.size[2] / 2 - 0.01), part.joint.opened
    elif part.pivot is not None and box.size[2] < tool.opening - 2 * PLAY:
        arm = box.center - part.pivot
        way, middle = arm - part.axis * (arm @ part.axis), box.center
        gap = 2 * float(np.linalg.norm(way)) * min(part.joint.opened, 1.0)
    else:
        return None
    if gap < _AJAR:
        return None
    side = int(np.abs(way @ box.axes[:, :2]).argmax())
    edge = box.axes[:, side] * np.copysign(1, way @ box.axes[:, side])
    return _pose(middle + edge * (box.size[side] / 2 - _RIM), -edge, out)


def _pose(tip: np.ndarray, z: np.ndarray, y: np.ndarray) -> Pose:
    return Pose(tip, Rotation.from_matrix(np.column_stack([np.cross(y, z), y, z])).as_quat())
