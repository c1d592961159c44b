"""The object map, scored on a walk round a real cabinet and timed on a camera stream."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from leo_ros.perception.object_map import ObjectMap, warm_up
from leo_ros.sensors.files import read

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


def benchmark(data: Path) -> dict[str, float]:
    """Time for one update at 640x480, with the frames stamped at 30 Hz."""
    warm_up()
    figures = {}
    for name, folder in (("cabinet", "tum_fr3_cabinet"), ("desk", "tum_fr1_desktop")):
        frames = list(read(data / "rooms" / folder))
        objects, times = ObjectMap(), []
        for tick, frame in enumerate(((frames + frames[::-1]) * 5)[:100]):
            fresh = replace(frame, stamp=tick / 30)
            start = time.perf_counter()
            objects.update(fresh)
            times.append(1000 * (time.perf_counter() - start))
        figures[f"{name}_update_ms"] = float(np.median(times))
        figures[f"{name}_update_p95_ms"] = float(np.percentile(times, 95))
    return figures
