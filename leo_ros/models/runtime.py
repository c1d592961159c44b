"""Runs exported encoders on ONNX Runtime: TensorRT, else CUDA, else the CPU. Needs no torch.

An export is a folder: `model.onnx`, `graph.json` (its shape ranges) and `sample.npz` (inputs, and
what torch made of them in fp32).
"""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from filelock import FileLock

from leo_ros.errors import ModelError
from leo_ros.models import hardware
from leo_ros.models.cache import cache_root, digest

FORMAT = 1
RECIPE = 5
"""Raise this when the code of an encoder or of the export changes: it keys the cache."""
TENSORRT, CUDA, CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
ALLOWED = {
    "auto": (TENSORRT, CUDA, CPU),
    "gpu": (TENSORRT, CUDA),
    "tensorrt": (TENSORRT,),
    "cuda": (CUDA,),
    "cpu": (CPU,),
}
FP16_TOLERANCE = 0.02
"""The relative error above which an fp16 engine is replaced by an fp32 one."""

log = logging.getLogger(__name__)
in_use: dict[str, str] = {}
"""Each encoder that this process has loaded, with its provider and precision."""


@dataclass(frozen=True)
class RuntimeSettings:
    device: Literal["auto", "gpu", "tensorrt", "cuda", "cpu"] = "auto"
    """`auto` takes the best there is. `gpu` is TensorRT or CUDA, and never the CPU."""
    fp16: bool = True
    """Build TensorRT engines in fp16, where that agrees with fp32."""
    int8: bool = True
    """Run SigLIP in int8 when it runs on the CPU."""


DEFAULT = RuntimeSettings()


def providers(settings: RuntimeSettings) -> list[str]:
    """The providers that `settings` allow and this machine has, best first."""
    import onnxruntime

    built = onnxruntime.get_available_providers()
    lacking = dict.fromkeys((TENSORRT, CUDA), "onnxruntime-gpu is not installed")
    allowed = ALLOWED[settings.device]
    if CUDA in built and allowed != (CPU,):
        if not hardware.gpu_name():
            lacking = dict.fromkeys(lacking, "no CUDA device was found")
        elif TENSORRT in built and hardware.tensorrt_version():
            lacking = {}
        else:
            lacking = {TENSORRT: "TensorRT 10 is not installed"}
    usable = [name for name in allowed if name not in lacking]
    if not usable:
        raise ModelError(
            f"The profile asks for device '{settings.device}', but {lacking[allowed[-1]]}. "
            "See docs/profiles.md, or use the profile 'nano'."
        )
    return usable


def cpu_session(model: Any) -> Any:
    """An `onnx.ModelProto` that is not an export, ready to run on all threads."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = hardware.cpu_threads()
    return onnxruntime.InferenceSession(model.SerializeToString(), options, [CPU])


def relative_error(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """The largest |actual - expected| / |expected| among the outputs; infinite for NaN."""
    errors = [
        np.linalg.norm(a - e) / np.linalg.norm(e) for a, e in zip(actual, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


class Session:
    """One exported graph, ready to run. Calls are thread-safe."""

    def __init__(
        self, folder: Path, settings: RuntimeSettings = DEFAULT, threads: int | None = None
    ) -> None:
        """`threads` is how many share one call on the CPU; by default all."""
        self.folder, self._threads = folder, threads or hardware.cpu_threads()
        wanted = providers(settings)
        try:
            self.graph = json.loads((folder / "graph.json").read_text())
            if self.graph["format"] != FORMAT:
                raise ValueError(f"its format is {self.graph['format']}, not {FORMAT}")
            self._open(wanted, fp16=settings.fp16 and self.graph["fp16"])
            if self.precision == "fp16" and (error := self.error()) > FP16_TOLERANCE:
                log.warning("%s is off by %.2g in fp16; using fp32.", self.graph["name"], error)
                self._open(wanted, fp16=False)
        except Exception as error:  # ONNX Runtime's own exceptions share no narrower base.
            raise ModelError(
                f"Cannot load {folder}: {error}. Delete it to export again."
            ) from error
        if self.provider not in wanted:
            raise ModelError(
                f"The profile asks for device '{settings.device}', but ONNX Runtime could only "
                f"start {self.provider}. Its log above names the missing library."
            )
        in_use[self.graph["name"]] = f"{self.provider} {self.precision}"
        level = logging.INFO if self.provider == wanted[0] else logging.WARNING
        log.log(level, "%s runs on %s in %s.", self.graph["name"], self.provider, self.precision)

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """Run a batch of any size, in pieces that stay inside the engine's shape profile."""
        names, step = self.graph["inputs"], self.graph["ranges"]["batch"][-1]
        pieces = []
        for i in range(0, len(arrays[0]), step):
            feed = {name: x[i : i + step] for name, x in zip(names, arrays, strict=True)}
            try:
                pieces.append(self._session.run(None, feed))
            except Exception as error:
                raise ModelError(
                    f"{self.graph['name']} failed on {self.provider}: {error}"
                ) from error
        return [np.concatenate(outputs) for outputs in zip(*pieces, strict=True)]

    def error(self) -> float:
        """This session's relative error against torch, on the stored sample."""
        with np.load(self.folder / "sample.npz") as stored:
            inputs, expected = ([stored[n] for n in self.graph[k]] for k in ("inputs", "outputs"))
        return relative_error(self(*inputs), expected)

    def _open(self, wanted: list[str], fp16: bool) -> None:
        import onnxruntime

        chain: list[Any] = [CPU]
        if wanted[0] != CPU:
            onnxruntime.preload_dlls()
            chain.insert(0, (CUDA, {"arena_extend_strategy": "kSameAsRequested"}))
        if wanted[0] == TENSORRT:
            machine = digest(
                hardware.gpu_name(), onnxruntime.__version__, hardware.tensorrt_version()
            )
            name = f"{self.graph['name']}-{self.graph['fingerprint']}-{'fp16' if fp16 else 'fp32'}"
            engines = cache_root() / "engines" / machine / name
            chain.insert(0, (TENSORRT, self._tensorrt_options(fp16, engines)))
            engines.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{engines}.lock"):
                stored = list(engines.iterdir())
                self._start(chain)
                if stored and self.provider != TENSORRT:
                    log.warning("TensorRT refused the engine in %s; building it again.", engines)
                    for file in stored:
                        file.unlink(missing_ok=True)
                    self._start(chain)
        else:
            self._start(chain)
        self.precision = "fp16" if fp16 and self.provider == TENSORRT else self.graph["precision"]

    def _start(self, chain: list[Any]) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        # Threads spin within a run, as waking one takes longer than a small operator does.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # This falls back without raising, so the provider is checked afterwards.
        self._session = onnxruntime.InferenceSession(self.folder / "model.onnx", options, chain)
        self._session.disable_fallback()
        self.provider: str = self._session.get_providers()[0]

    def _tensorrt_options(self, fp16: bool, engines: Path) -> dict[str, Any]:
        options = {
            "trt_fp16_enable": fp16,
            "trt_layer_norm_fp32_fallback": fp16,
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(engines),
            "trt_timing_cache_enable": True,
            "trt_timing_cache_path": str(engines),
        }
        ranges = self.graph["ranges"]
        varying = {
            n: shape for n, shape in self.graph["inputs"].items() if set(shape) & set(ranges)
        }
        for i, bound in enumerate(("min", "opt", "max") if varying else ()):
            sizes = {axis: limits[i] for axis, limits in ranges.items()}
            options[f"trt_profile_{bound}_shapes"] = ",".join(
                f"{name}:{'x'.join(str(sizes.get(axis, axis)) for axis in shape)}"
                for name, shape in varying.items()
            )
        return options
