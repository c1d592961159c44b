"""The object map, scored on a walk round a real cabinet and timed on a camera stream."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from leo_ros.evaluation.timing import Timing, measure
from leo_ros.evaluation.workloads import HD, QVGA, desk, frame_floor_ms, stream, sweep
from leo_ros.perception.object_map import ObjectMap
from leo_ros.perception.warming import warm_up
from leo_ros.sensors.files import read
from leo_ros.sensors.frame import Frame

_CABINET = (0.8, 0.5, 0.6)
"""Its approximate size, in metres."""


def evaluate(data: Path) -> dict[str, float]:
    """The worst result of playing every frame of TUM's cabinet, every third and every eighth."""
    frames = list(read(data / "rooms/tum_fr3_cabinet"))
    results = []
    for step in (1, 3, 8):
        objects, ids = ObjectMap(), []
        for frame in frames[::step]:
            labels = objects.update(frame)
            ids.append(np.bincount(labels.ravel(), minlength=2)[1:].argmax() + 1)
        things = objects.scene().objects
        cabinet = next(thing for thing in things if thing.id == ids[-1])
        near = sum(np.linalg.norm(thing.center - cabinet.center) < 1 for thing in things)
        results.append((len(set(ids)), near, np.abs(cabinet.size - _CABINET).max()))
    names = ("cabinet_ids", "cabinet_objects", "cabinet_size_error_m")
    return dict(zip(names, np.array(results).max(axis=0).tolist(), strict=True))


def benchmark(data: Path | None = None, episodes: int = 100, seed: int = 0) -> dict[str, float]:
    """Time for one update, with the frames stamped at 30 Hz. TUM's cabinet needs `data`."""
    warm_up()
    clips = {"small": sweep(seed, 5, QVGA), "desk": desk(data, seed), "large": sweep(seed, 20, HD)}
    if data:
        clips["cabinet"] = list(read(data / "rooms/tum_fr3_cabinet"))
    figures: dict[str, float] = {}
    for name, clip in clips.items():
        figures |= _updates(clip, episodes).figures(f"{name}_update")
        figures[f"{name}_update_floor_ms"] = frame_floor_ms(clip[0])
    return figures


def _updates(clip: list[Frame], count: int) -> Timing:
    objects, frames = ObjectMap(), stream(clip)
    return measure({"update": lambda: objects.update(next(frames))}, count)["update"]
