"""Films a simulated world as an animated GIF."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image

from leo_ros.perception.overlay import draw
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.world import World

_CAMERA = Camera(look_at((1.25, 0.25, 0.8), (0.35, 0, 0.1)), 480, 360, field_of_view=1.05)
_SPEED_UP = 2


class Film:
    """Takes a picture each `interval` simulated seconds, from now on, over `caption`."""

    def __init__(self, world: World, interval: float = 0.16) -> None:
        self.caption = ""
        self._world, self._interval, self._due = world, interval, world.time
        self._pictures: list[Image.Image] = []
        world.on_step = self._tick

    def save(self, file: Path) -> None:
        self._shoot()
        first, *rest = self._pictures
        pauses = [round(1000 * self._interval / _SPEED_UP)] * len(rest) + [1500]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)

    def _tick(self) -> None:
        if self._world.time >= self._due:
            self._due += self._interval
            self._shoot()

    def _shoot(self) -> None:
        frame, ids = self._world.render(_CAMERA)
        picture = Image.fromarray(draw(frame, np.zeros_like(ids), caption=self.caption or " "))
        first = self._pictures[0] if self._pictures else None
        if first is None:
            self._pictures.append(picture.quantize(method=Image.Quantize.MAXCOVERAGE))
        else:  # With one palette for all, the file stores only what moves.
            picture = picture.crop((0, 0, *first.size))
            self._pictures.append(picture.quantize(palette=first, dither=Image.Dither.NONE))
