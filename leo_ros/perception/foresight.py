"""Segments a recording's next frame on another thread, while the map takes in this one."""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.segmentation import Segmentation, analyse
from leo_ros.sensors.frame import Frame

_ready: WeakKeyDictionary[Frame, Segmentation] = WeakKeyDictionary()


class Foresight:
    """For one stream. It ends with the first room, whose frames each need the last one's floor."""

    def __init__(self) -> None:
        self._in_room = False

    def prepare(self, frame: Frame) -> None:
        if len(frame.shape) == 2 and not self._in_room:  # The map may lay a flat cloud out anew.
            with suppress(InputError):  # The map will raise it again.
                found = _ready[frame] = analyse(frame)
                self._in_room = found.room is not None


def analysed(
    frame: Frame, masks: np.ndarray | None, ignore: np.ndarray | None, floor: float | None
) -> Segmentation:
    """What `analyse` gives, at once if just that was prepared."""
    found = _ready.pop(frame, None)
    if found is None or masks is not None or ignore is not None or floor is not None:
        return analyse(frame, masks, ignore, floor)
    return found
