"""What is on the end of the arm. A tool pose is that of its tip, with z pointing out of it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Suction:
    radius: float = 0.008
    travel: float = 0.004
    """How far it is sent past the surface as seen: what its bellows give, or more if the arm stops
    at contact."""


@dataclass(frozen=True)
class Spatula:
    """A blade that pushes along the tool's x axis."""

    width: float = 0.05


@dataclass(frozen=True)
class Gripper:
    """Two fingers that close along the tool's y axis. The defaults are near a Robotiq 2F-85's."""

    opening: float = 0.085
    finger_width: float = 0.02
    finger_thickness: float = 0.008
    depth: float = 0.05
    """From the fingertips to the palm."""


Tool = Suction | Spatula | Gripper
