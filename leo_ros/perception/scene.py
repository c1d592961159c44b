"""Immutable snapshots of the object map: what perception hands to the models."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

GLIMPSE = (24, 32)


@dataclass(frozen=True, eq=False)
class View:
    """One look at an object. The map hands out the same instance for as long as it keeps it."""

    image: np.ndarray
    """(S, S, 3) uint8: a square around the object, with a little of its surroundings."""
    mask: np.ndarray
    """(S, S) bool: the object's pixels."""


@dataclass(frozen=True, eq=False)
class SceneObject:
    """A mapped object. Geometry is in metres, in the scene's frame."""

    id: int
    center: np.ndarray
    size: np.ndarray
    """Edges of the upright box: its longer side, its shorter side, its height."""
    orientation: np.ndarray
    """Quaternion (x y z w) of the box, whose z axis points up."""
    points: np.ndarray = field(repr=False)
    """(N, 3) float32, at most 1024, spread over the surface seen so far."""
    colors: np.ndarray | None = field(default=None, repr=False)
    """(N, 3) uint8."""
    label: str = "object"
    color: str = ""
    """A colour name; empty if the sensor has no colour."""
    embedding: np.ndarray | None = field(default=None, repr=False)
    """Unit SigLIP embedding of the best views, once they have been looked at."""
    views: tuple[View, ...] = field(default=(), repr=False)
    """Best first. They stay in the perception process."""

    @property
    def title(self) -> str:
        """Such as "red mug"."""
        return f"{self.color} {self.label}".strip()


@dataclass(frozen=True, eq=False)
class Scene:
    """Every mapped object, and where the robot looks from."""

    objects: tuple[SceneObject, ...] = ()
    viewpoint: np.ndarray = field(default_factory=lambda: np.eye(4))
    """4x4 pose at the sensor, levelled: x where it looks, y to its left, z up."""
    stamp: float | None = None
    frame_id: str = ""
    glimpse: np.ndarray | None = field(default=None, repr=False)
    """The newest image, as `Frame.thumbnail(GLIMPSE)` gives it: nano's ego image."""
