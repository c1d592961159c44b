"""Times rivals side by side."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from statistics import median


def race(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's median milliseconds, after a warm-up. They take turns, so drift hits all alike."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, run in rivals.items():
            start = time.perf_counter()
            run()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: median(values[1:]) for name, values in times.items()}
