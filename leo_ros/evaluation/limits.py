"""What this machine's CPU can do at best, as a yardstick for each stage's time."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from leo_ros.evaluation.timing import Call, laps
from leo_ros.models.hardware import cpu_threads
from leo_ros.models.runtime import cpu_session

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
    """Of a large matrix product in fp32, bf16 or int8, by the library that is best at it."""
    import torch

    from leo_ros.models.speaker import cpu_dtype

    if kind != "bf16":
        product = _onnx_product(kind == "int8")
    elif cpu_dtype() == torch.bfloat16:
        torch.set_num_threads(cpu_threads())
        matrix = torch.ones(_SIDE, _SIDE, dtype=torch.bfloat16)
        product = partial(torch.matmul, matrix, matrix)
    else:  # Without instructions for it, the quickest way is through fp32.
        return operations_per_second("fp32")
    return 2 * _SIDE**3 / _best_seconds(product)


def _onnx_product(whole: bool) -> Call:
    """torch would leave half of an AMD's vector width unused, and has no AVX2 kernel for int8."""
    import onnx

    given, result, operator = (
        ("uint8", "int32", "MatMulInteger") if whole else ("float", "float", "MatMul")
    )
    shape = [_SIDE, _SIDE]
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 20]> product ({given}{shape} x) => ({result}{shape} y)'
        f"{{y = {operator}(x, weight)}}"
    )
    weight = np.ones(shape, np.int8 if whole else np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "weight"))
    return partial(cpu_session(model).run, None, {"x": weight.view(np.uint8) if whole else weight})


def _best_seconds(run: Call) -> float:
    return min(laps({"run": run}, 7)["run"]) / 1000
