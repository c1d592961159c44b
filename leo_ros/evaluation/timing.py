"""Times rivals side by side: median, 95th percentile and memory."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

Call = Callable[[], object]


class Timing(NamedTuple):
    ms: float
    """The median."""
    p95_ms: float
    peak_mb: float
    """The most that the process held during a call, whatever else it had loaded."""
    work_mb: float
    """How much of that the call itself added."""

    def figures(self, name: str) -> dict[str, float]:
        return {f"{name}_{key}": value for key, value in self._asdict().items()}

    def per(self, count: float) -> Timing:
        """For one of the `count` items that a call works through."""
        return self._replace(ms=self.ms / count, p95_ms=self.p95_ms / count)


def compare(
    name: str, ours: Call, peer: Call, rounds: int, before: Call | None = None
) -> dict[str, float]:
    """`NAME_ratio`, and each field of `Timing` as `NAME_...` and as `NAME_peer_...`."""
    return versus(name, *measure({"ours": ours, "peer": peer}, rounds, before).values())


def versus(name: str, ours: Timing, peer: Timing) -> dict[str, float]:
    return {f"{name}_ratio": peer.ms / ours.ms} | ours.figures(name) | peer.figures(f"{name}_peer")


def measure(
    rivals: Mapping[str, Call], rounds: int, before: Call | None = None
) -> dict[str, Timing]:
    """As `laps`, and then one more round for memory, whose measuring would spoil a time."""
    timings = {}
    for name, times in laps(rivals, rounds, before).items():
        if before:
            before()
        timings[name] = Timing(*spread(times), *footprint(rivals[name]))
    return timings


def race(rivals: Mapping[str, Call], rounds: int) -> dict[str, float]:
    """Each one's median milliseconds."""
    return {name: spread(times)[0] for name, times in laps(rivals, rounds).items()}


def laps(
    rivals: Mapping[str, Call], rounds: int, before: Call | None = None
) -> dict[str, list[float]]:
    """Each one's milliseconds, after a warm-up. They take turns, so drift hits all alike.

    `before` runs ahead of every call, off the clock: it can empty a cache or pick the next input.
    """
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + 1):
        for name, run in rivals.items():
            if before:
                before()
            times[name].append(elapsed_ms(run))
    return {name: values[1:] for name, values in times.items()}


def elapsed_ms(run: Call) -> float:
    start = time.perf_counter()
    run()
    return 1000 * (time.perf_counter() - start)


def spread(times: list[float]) -> tuple[float, float]:
    """The median and the 95th percentile."""
    return float(np.median(times)), float(np.percentile(times, 95))


def footprint(run: Call) -> tuple[float, float]:
    """The process's peak resident megabytes during one call, and how many the call added."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)  # Or the call would reuse freed pages, unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Linux then starts the peak anew.
    start = peak_mb()
    run()
    peak = peak_mb()
    return peak, max(peak - start, 0.0)


def peak_mb(pid: int | str = "self") -> float:
    """The most resident memory that a process has held. `getrusage` would count its parent's."""
    return peak_of(Path(f"/proc/{pid}/status").read_text())


def peak_of(status: str) -> float:
    """From text that ends in a process's /proc/PID/status."""
    return int(status.rpartition("VmHWM:")[2].split()[0]) * 1024 / 1e6
