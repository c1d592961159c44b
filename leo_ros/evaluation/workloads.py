"""What the benchmarks are timed on. All but TUM's desk is generated from a seed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from leo_ros.evaluation.limits import floor_ms
from leo_ros.sensors.files import read
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.recorder import Recorder
from leo_ros.sim import articulated
from leo_ros.sim.articulated import scans
from leo_ros.sim.camera import Camera, look_at
from leo_ros.sim.sensor import TYPICAL
from leo_ros.sim.tabletop import make_scene

Size = tuple[int, int]
QVGA, VGA, HD = (320, 240), (640, 480), (1280, 720)
HERTZ = 30
SIZES = {"small": (5, VGA), "large": (20, HD)}
"""The objects and the camera of a request through the CLI or ROS."""
COUNT, CAPTION, PART = "How many bowls are there?", "Describe the scene.", "Where is the door?"
_PIXEL_BYTES = 4 + 3 + 4
"""Its depth and colour are read, and its id is written."""


def tabletop(seed: int, count: int, size: Size, step: int = 0) -> tuple[Frame, np.ndarray]:
    """A noisy frame of `count` objects and its true ids, from `step` centimetres to the side."""
    camera = Camera(look_at((0, step / 100, 0.7), (0.47, 0, 0)), *size, sensor=TYPICAL)
    return camera.render(make_scene(seed, count), seed=step)


def sweep(seed: int, count: int, size: Size, length: int = 10) -> list[Frame]:
    """A clip of one tabletop, from a moving camera."""
    return [tabletop(seed, count, size, step)[0] for step in range(length)]


def instruction(seed: int, count: int) -> str:
    """Names the highest thing on that tabletop."""
    body = max(make_scene(seed, count).bodies, key=lambda each: each.position[2])
    return f"pick up a {body.color} {body.category}"


def desk(data: Path | None, seed: int) -> list[Frame]:
    """A cluttered 640x480 clip: TUM's desk of about 40 objects, or without `data` a tabletop."""
    return list(read(data / "rooms/tum_fr1_desktop")) if data else sweep(seed, 20, VGA)


def microwave(seed: int, size: Size) -> list[Frame]:
    """A clip of one frame, to ask `PART` of."""
    rng = np.random.default_rng(seed)
    thing = articulated.make(rng, "microwave")
    camera = Camera(scans.facing(thing, rng).pose, *size)
    return [scans.photograph(thing, camera, rng, TYPICAL)[0]]


def stream(clip: list[Frame]) -> Iterator[Frame]:
    """The clip back and forth for ever, stamped at `HERTZ`."""
    for tick, frame in enumerate(cycle(clip + clip[::-1])):
        yield replace(frame, stamp=1000 + tick / HERTZ)


def record(clip: list[Frame], count: int, path: Path) -> Path:
    """A bag of `count` frames of its stream. Uncompressed, as `ros2 bag record` leaves one."""
    with Recorder(path, compress=False) as recorder:
        for frame in islice(stream(clip), count):
            recorder.write(frame)
    return path


def frame_floor_ms(frame: Frame) -> float:
    """The least time for any work that turns a frame into an image of ids."""
    return floor_ms(moved_bytes=_PIXEL_BYTES * math.prod(frame.shape))
