"""Writes a torch module as ONNX with standard operators only, and checks it against torch."""

from __future__ import annotations

import hashlib
import json
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from leo_ros.errors import ModelError
from leo_ros.models import runtime
from leo_ros.models.cache import cached, digest
from leo_ros.models.quantize import quantize
from leo_ros.models.runtime import RECIPE, RuntimeSettings, Session

OPSET = 20
"""The first with a Gelu operator."""
TOLERANCE = {"fp32": 1e-4, "int8": 0.14}
"""Relative error against torch. 0.14 is a cosine of 0.99."""


@dataclass(frozen=True)
class Graph:
    """An encoder, with what it takes to export it."""

    name: str
    module: nn.Module
    inputs: dict[str, np.ndarray]
    """Realistic examples, in the order of the module's arguments. Axis 0 is the batch."""
    outputs: tuple[str, ...]
    ranges: dict[str, tuple[int, int, int]]
    """Smallest, usual and largest size of `batch` and of each other axis that varies."""
    varying: dict[str, dict[int, str]] = field(default_factory=dict)
    """Of inputs and outputs: those other axes, each with its name in `ranges`."""
    fp16: bool = True
    """False if it is known not to survive fp16."""
    folded: nn.Module | None = None
    """A quicker form of `module`, which is exported in its place and checked against it."""

    def eager(self) -> list[np.ndarray]:
        """torch's outputs for the examples."""
        with torch.no_grad():
            result = self.module(*map(torch.from_numpy, self.inputs.values()))
        return [x.numpy() for x in (result if isinstance(result, tuple) else (result,))]

    @cached_property
    def fingerprint(self) -> str:
        weights = hashlib.sha256()
        for tensor in self.module.state_dict().values():
            weights.update(tensor.contiguous().numpy().data)
        structure = repr(self.module), [x.shape for x in self.inputs.values()], self.ranges
        return digest(runtime.FORMAT, RECIPE, weights.hexdigest(), structure, repr(self.folded))


def write(graph: Graph, folder: Path, precision: str = "fp32") -> float:
    """Fill `folder` for `runtime.Session`. Returns the relative error against torch."""
    # Fixed shapes fold into constants, and need no TensorRT profile.
    batch = {0: "batch"} if graph.ranges["batch"][-1] > 1 else {}
    varying = {x: batch | graph.varying.get(x, {}) for x in (*graph.inputs, *graph.outputs)}
    path = folder / "model.onnx"
    graph.module.eval()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            (graph.folded or graph.module).eval(),
            tuple(torch.from_numpy(array[:1]) for array in graph.inputs.values()),
            str(path),
            input_names=list(graph.inputs),
            output_names=list(graph.outputs),
            dynamic_axes=varying,
            opset_version=OPSET,
            dynamo=False,  # Tracing is eight times quicker, and this runs at a robot's first start.
        )
    if precision == "int8":
        quantize(path, graph.inputs)
    description = {
        "format": runtime.FORMAT,
        "name": graph.name,
        "precision": precision,
        "fingerprint": graph.fingerprint,
        "inputs": {
            name: [varying[name].get(axis, size) for axis, size in enumerate(array[:1].shape)]
            for name, array in graph.inputs.items()
        },
        "outputs": graph.outputs,
        "ranges": graph.ranges,
        "fp16": graph.fp16,
    }
    (folder / "graph.json").write_text(json.dumps(description, indent=1))
    sample = graph.inputs | dict(zip(graph.outputs, graph.eager(), strict=True))
    np.savez(folder / "sample.npz", **sample)  # type: ignore[arg-type]
    error = Session(folder, RuntimeSettings(device="cpu")).error()
    if error > TOLERANCE[precision]:
        raise ModelError(f"The export of {graph.name} differs from torch by {error:.2g}.")
    return error


def session(graph: Graph, settings: RuntimeSettings = runtime.DEFAULT) -> Session:
    """`graph` on ONNX Runtime, exported to the cache the first time these weights are seen."""
    runtime.providers(settings)
    folder = cached(f"{graph.name}-{graph.fingerprint}", lambda draft: write(graph, draft))
    return Session(folder, settings)
