"""Segments a stream's next frame on another thread, while the map takes in this one."""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np

from leo_ros.errors import InputError
from leo_ros.perception.lattice import Raster
from leo_ros.perception.segmentation import Segmentation, analyse
from leo_ros.sensors.frame import Frame

Mask = np.ndarray | None
_ready: WeakKeyDictionary[Frame, tuple[Mask, Mask, Segmentation]] = WeakKeyDictionary()


class Foresight:
    """For one stream. It ends with the first room, whose frames each need the last one's floor."""

    def __init__(self) -> None:
        self._in_room = False

    def prepare(self, frame: Frame, masks: Mask = None, ignore: Mask = None) -> None:
        if len(frame.shape) == 2 and not self._in_room:  # The map may lay a flat cloud out anew.
            with suppress(InputError):  # The map will raise it again.
                raster = Raster(frame)
                found = analyse(frame, raster.mask("masks", masks), raster.mask("ignore", ignore))
                _ready[frame] = masks, ignore, found
                self._in_room = found.room is not None


def analysed(frame: Frame, masks: Mask, ignore: Mask, floor: float | None) -> Segmentation:
    """What `analyse` gives, at once if just that was prepared."""
    ready = _ready.pop(frame, None)
    if ready and ready[0] is masks and ready[1] is ignore and floor is None:
        return ready[2]
    return analyse(frame, masks, ignore, floor)
