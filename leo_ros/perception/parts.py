"""Parts that move or are held: GAPartNet's nine classes, and their joints."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import Box, Pose, rigid, transform

LABELS = {
    "line_fixed_handle": "handle",
    "round_fixed_handle": "handle",
    "slider_button": "button",
    "hinge_door": "door",
    "slider_drawer": "drawer",
    "slider_lid": "lid",
    "hinge_lid": "lid",
    "hinge_knob": "knob",
    "hinge_handle": "handle",
}
"""The everyday word for each of GAPartNet's classes. A sliding door counts as `hinge_door`."""
CATEGORIES = tuple(LABELS)
PANELS = ("door", "drawer", "lid")
"""What opens, and may carry other parts."""
SURE = 0.5
"""The score from which a part counts as there."""
LIKELY = 0.12
"""The same, where the speaker takes for granted that there is one and no other fits."""
Motion = Literal["fixed", "slide", "hinge"]


@dataclass(frozen=True, eq=False)
class Joint:
    motion: Motion = "fixed"
    axis: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """A unit vector. The part opens along it, or round it by the right-hand rule."""
    pivot: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """A point on a hinge's axis."""
    opened: float = 0.0
    """How far from shut it is, in metres or radians."""

    def by(self, amount: float) -> np.ndarray:
        """The 4x4 motion of opening by `amount` more."""
        if self.motion != "hinge":
            return rigid(np.eye(3), self.axis * amount)
        turn = Rotation.from_rotvec(self.axis * amount).as_matrix()
        return rigid(turn, self.pivot - turn @ self.pivot)

    def moved(self, motion: np.ndarray) -> Joint:
        return replace(self, axis=motion[:3, :3] @ self.axis, pivot=transform(motion, self.pivot))


@dataclass(frozen=True, eq=False)
class Part:
    category: str
    """One of `CATEGORIES`."""
    box: Box
    """Its z axis points out of the furniture. A drawer's box holds its body, but not its handle."""
    joint: Joint = Joint()
    """A fixed handle has the joint of what it is on."""
    parent: Part | None = field(default=None, repr=False)
    """The door, drawer or lid that it is on."""
    score: float = 1.0
    """From 0 to 1: about how likely it is to be real."""
    color: str = ""
    up: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0, 1.0]), repr=False)
    object_id: int = 0
    """The mapped object that it belongs to, or 0."""
    grasp: Pose | None = None
    """Of a gripper's tip: z towards the part, fingers closing along y. None: nothing to hold."""

    @property
    def label(self) -> str:
        return LABELS[self.category]

    @property
    def corners(self) -> np.ndarray:
        return self.box.corners

    @property
    def pose(self) -> Pose:
        return self.box.pose

    @property
    def size(self) -> np.ndarray:
        return self.box.size

    @property
    def motion(self) -> Motion:
        return self.joint.motion

    @property
    def axis(self) -> np.ndarray:
        """The joint's axis. Where nothing moves, the way out of the furniture."""
        return self.box.axes[:, 2] if self.motion == "fixed" else self.joint.axis

    @property
    def pivot(self) -> np.ndarray | None:
        return self.joint.pivot if self.motion == "hinge" else None

    def moved(self, motion: np.ndarray) -> Part:
        """After a rigid 4x4 motion. Parents and grasps are found afterwards."""
        box, joint = self.box.moved(motion), self.joint.moved(motion)
        return replace(self, box=box, joint=joint, up=motion[:3, :3] @ self.up)
