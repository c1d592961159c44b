"""int8 for the CPU that keeps a transformer's embedding: cosine 0.99 or better to fp32.

Plain dynamic int8 reaches 0.96 to 0.98 on SigLIP. Most of that loss arises in the first two
layers and after each MLP's activation, so those products get a scale per block of values, which is
slower. The others get one scale per activation tensor, after their loud channels are moved into the
weights (SmoothQuant). Without VNNI, blocks are slower than fp32: there the first two layers stay as
they are, and all else is smoothed.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from leo_ros.models.hardware import lacks_vnni
from leo_ros.models.runtime import cpu_session

CAREFUL_PRODUCTS = 12
LEVELS = 63
"""Seven bits: without VNNI, x86 sums pairs of products in 16 bits, which eight would overflow."""
DOMAIN = "com.microsoft"


def quantize(path: Path, samples: dict[str, np.ndarray]) -> None:
    """Rewrite an ONNX file. Its batch must be 1, or inputs would share their scales."""
    model = onnx.load(path)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    products = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in stored]
    blocks = not lacks_vnni()
    rank = {x.output[0]: i for i, x in enumerate(products) if blocks or i >= CAREFUL_PRODUCTS}
    peaks = _peaks(model, sorted({node.input[0] for node in products}), samples)
    nodes = []
    for node in model.graph.node:
        if node.output[0] not in rank:
            nodes.append(node)
            continue
        weight = numpy_helper.to_array(stored[node.input[1]])
        if rank[node.output[0]] < CAREFUL_PRODUCTS:
            replacement, levels, scales = _blockwise(node, weight, 32)
        elif blocks and weight.shape[0] > weight.shape[1]:
            replacement, levels, scales = _blockwise(node, weight, 256)
        else:
            replacement, levels, scales = _smoothed(node, weight, peaks[node.input[0]])
        nodes += replacement
        stored[node.input[1]].CopyFrom(numpy_helper.from_array(levels, node.input[1]))
        for name, values in scales.items():
            model.graph.initializer.append(numpy_helper.from_array(values.ravel(), name))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    onnx.save(model, path)


def _peaks(model: Any, names: list[str], samples: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The largest magnitude of each channel of the named activations."""
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    probe = cpu_session(model)
    del model.graph.output[-len(names) :]
    peaks: dict[str, Any] = dict.fromkeys(names, 0)
    for row in zip(*samples.values(), strict=True):
        feed = {name: x[None] for name, x in zip(samples, row, strict=True)}
        for name, x in zip(names, probe.run(names, feed), strict=True):
            peaks[name] = np.maximum(np.abs(x).reshape(-1, x.shape[-1]).max(0), peaks[name])
    return peaks


def _blockwise(
    node: Any, weight: np.ndarray, block: int
) -> tuple[list[Any], np.ndarray, dict[str, Any]]:
    inputs, outputs = weight.shape
    blocks = weight.T.reshape(outputs, -1, block)
    scales = np.abs(blocks).max(-1, keepdims=True).clip(1e-12) / 127
    name = f"{node.input[1]}.scales"
    sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": block, "accuracy_level": 4}
    product = helper.make_node(
        "MatMulNBits", [*node.input, name], node.output, domain=DOMAIN, **sizes
    )
    return [product], (np.rint(blocks / scales) + 128).astype(np.uint8), {name: scales}


def _smoothed(
    node: Any, weight: np.ndarray, peaks: np.ndarray
) -> tuple[list[Any], np.ndarray, dict[str, Any]]:
    loudness = np.sqrt(peaks.clip(np.median(peaks)))
    weight = weight * loudness[:, None]
    scales = np.abs(weight).max(0).clip(1e-12) / LEVELS
    source, name = node.input
    quiet, damping, scaling = f"{name}.input", f"{name}.damping", f"{name}.scales"
    nodes = [
        helper.make_node("Mul", [source, damping], [quiet]),
        helper.make_node(
            "DynamicQuantizeMatMul", [quiet, name, scaling], node.output, domain=DOMAIN
        ),
    ]
    return nodes, np.rint(weight / scales).astype(np.int8), {damping: 1 / loudness, scaling: scales}
