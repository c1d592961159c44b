"""What this machine's CPU can do at best, as a yardstick for each stage's time."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from leo_ros.evaluation.timing import Call, laps
from leo_ros.models.hardware import cpu_threads

_STREAM_BYTES = 2**29  # Far more than any cache holds.
_SIDE = 1024
_KINDS = ("fp32", "bf16", "int8")


def benchmark() -> dict[str, float]:
    rates = {f"limit_{kind}_gops": operations_per_second(kind) / 1e9 for kind in _KINDS}
    return {"threads": cpu_threads(), "limit_memory_gb_s": bytes_per_second() / 1e9, **rates}


def floor_ms(moved_bytes: float = 0, operations: float = 0, kind: str = "fp32") -> float:
    """The least time for such work: by memory or by arithmetic, whichever takes longer.

    A multiplication and an addition are two operations.
    """
    arithmetic = operations / operations_per_second(kind) if operations else 0.0
    return 1000 * max(moved_bytes / bytes_per_second(), arithmetic)


@cache
def bytes_per_second() -> float:
    """Of reading one large array on all threads."""
    shares = np.array_split(np.ones(_STREAM_BYTES // 8, np.int64), cpu_threads())
    with ThreadPoolExecutor(len(shares)) as pool:
        return _STREAM_BYTES / _best_seconds(lambda: list(pool.map(np.max, shares)))


@cache
def operations_per_second(kind: str) -> float:
    """Of a large matrix product in fp32, bf16 or int8, by oneDNN."""
    import torch

    torch.set_num_threads(cpu_threads())
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}[kind]
    matrix = torch.ones(_SIDE, _SIDE, dtype=dtype)
    product: Any = torch._int_mm if kind == "int8" else torch.matmul
    if kind == "fp32":  # Else MKL does it, and leaves half of an AMD's vector width unused.
        matrix = matrix.to_mkldnn()
        product = torch.nn.functional.linear
    return 2 * _SIDE**3 / _best_seconds(lambda: product(matrix, matrix))


def _best_seconds(run: Call) -> float:
    return min(laps({"run": run}, 7)["run"]) / 1000
