"""A few recent frames from different places, for what needs more detail than the map keeps."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from leo_ros.sensors.frame import Frame

MOST_FRAMES = 24
MOST_POINTS = 12_000_000
_STRIDE, _TURN = 0.6, 0.5
"""Metres and radians. Of the frames taken within one such step, only the newest is kept."""


@dataclass(frozen=True, eq=False)
class Keyframe:
    frame: Frame
    ignore: np.ndarray | None
    viewpoint: np.ndarray
    """As `Scene.viewpoint`."""


class Keyframes:
    def __init__(self) -> None:
        self._kept: dict[tuple[int, ...], Keyframe] = {}

    def add(self, frame: Frame, ignore: np.ndarray | None, viewpoint: np.ndarray) -> None:
        pose, place = frame.camera_to_world, ()
        if pose is not None:
            place = (*np.floor(pose[:3, 3] / _STRIDE), *np.rint(pose[:3, 2] / _TURN))
        # Frames without a pose, or with poses in different frames, do not add up.
        self._kept = {
            key: old
            for key, old in self._kept.items()
            if key and place and key != place and old.frame.frame_id == frame.frame_id
        }
        self._kept[place] = Keyframe(replace(frame), ignore, viewpoint)
        while len(self._kept) > 1 and (
            len(self._kept) > MOST_FRAMES
            or sum(math.prod(old.frame.shape) for old in self._kept.values()) > MOST_POINTS
        ):
            del self._kept[next(iter(self._kept))]

    def newest_first(self, since: float | None = None) -> list[Keyframe]:
        """With `since`, only those stamped then or later."""
        kept = reversed(self._kept.values())
        return [x for x in kept if since is None or (x.frame.stamp or 0) >= since]
