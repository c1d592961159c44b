"""Films a simulated world as an animated GIF."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.furnished import Furnished
from leo_ros.sim.world import World

INTERVAL = 0.1
"""Simulated seconds from one picture to the next."""
_SIZE = (560, 380)
_CAMERA = Camera(look_at((1.35, 0.1, 1.0), (0.33, -0.06, 0.2)), 840, 570, field_of_view=1.0)
"""Finer than the picture, to smooth its edges."""
_BESIDE = replace(_CAMERA, pose=look_at((-0.15, 1.25, 1.05), (0.5, 0.0, 0.35)))
_LINE, _MARGIN = 21, 7
_INKS = ((255, 255, 255), (150, 205, 255))


def spectate(world: World) -> np.ndarray:
    """What someone across the table, or beside the furniture, sees now."""
    frame = world.render(_BESIDE if isinstance(world, Furnished) else _CAMERA)[0]
    assert frame.rgb is not None
    return cv2.resize(frame.rgb, _SIZE, interpolation=cv2.INTER_AREA)


class Film:
    """Pictures, each over the two lines that `caption` had when it was added."""

    def __init__(self, interval: float = INTERVAL) -> None:
        self.caption = ("", "")
        self._interval = interval
        self._pictures: list[Image.Image] = []
        self._seconds: list[float] = []
        self._last: Callable[[], None] = lambda: None

    def follow(self, world: World) -> Film:
        """Takes a picture of `world` at each interval from now on, and one more when saved."""
        due = world.time

        def tick() -> None:
            nonlocal due
            if world.time >= due:
                due += self._interval
                self.add(spectate(world))

        world.on_step, self._last = tick, lambda: self.add(spectate(world))
        return self

    def add(self, view: np.ndarray, seconds: float | None = None) -> None:
        height, width = view.shape[:2]
        picture = Image.new("RGB", (width, height + 2 * (_LINE + _MARGIN)), (24, 24, 28))
        picture.paste(Image.fromarray(view))
        pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
        for row, (line, ink) in enumerate(zip(self.caption, _INKS, strict=True)):
            pen.text((10, height + _MARGIN + row * _LINE), " ".join(line.split()), ink, font)
        self._pictures.append(picture)
        self._seconds.append(seconds or self._interval)

    def save(self, file: Path) -> None:
        self._last()
        # With one palette for all, the file stores only what moves.
        some = self._pictures[:: max(len(self._pictures) // 4, 1)]
        palette = Image.fromarray(np.vstack([*map(np.asarray, some)])).quantize(
            255, Image.Quantize.MAXCOVERAGE, 2
        )
        first, *rest = (
            p.quantize(palette=palette, dither=Image.Dither.NONE) for p in self._pictures
        )
        pauses = [round(1000 * seconds) for seconds in self._seconds[:-1]] + [2000]
        first.save(file, "GIF", save_all=True, append_images=rest, duration=pauses, loop=0)
