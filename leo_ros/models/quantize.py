"""int8 for the CPU that keeps an embedding's direction."""

from __future__ import annotations

from pathlib import Path

import numpy as np

BLOCK = 128


def quantize(path: Path) -> None:
    """Rewrite the weight products of an ONNX file as int8 in blocks.

    Weights and activations get a scale per 128 values, so a transformer's few huge activations
    spoil one block and not the whole tensor. No result depends on the rest of its batch.
    """
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(path)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type != "MatMul" or node.input[1] not in weights:
            continue
        name = node.input[1]
        inputs, outputs = weights[name].dims
        blocks = numpy_helper.to_array(weights[name]).T.reshape(outputs, -1, BLOCK)
        scales = np.maximum(np.abs(blocks).max(-1, keepdims=True), 1e-12) / 127
        levels = (np.rint(blocks / scales) + 128).astype(np.uint8)
        weights[name].CopyFrom(numpy_helper.from_array(levels, name))
        model.graph.initializer.append(numpy_helper.from_array(scales.ravel(), f"{name}.scales"))
        product = helper.make_node(
            "MatMulNBits",
            [*node.input, f"{name}.scales"],
            node.output,
            node.name,
            domain="com.microsoft",
            K=inputs,
            N=outputs,
            bits=8,
            block_size=BLOCK,
            accuracy_level=4,
        )
        node.CopyFrom(product)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)
