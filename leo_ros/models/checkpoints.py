"""Reads weights without running pickled code, and loads them strictly."""

from __future__ import annotations

import json
import pickle
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from leo_ros.errors import ModelError
from leo_ros.models.sources import any_member, locate

Weights = dict[str, Tensor]
Module = TypeVar("Module", bound=nn.Module)

FOLDER_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_SCALAR = np.float64(0).__reduce__()[0]
PLAIN_DATA: list[Any] = [
    (_SCALAR, "numpy.core.multiarray.scalar"),
    (_SCALAR, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float32", "float64", "int64")),
]
"""Training checkpoints keep their scores as NumPy numbers."""


def read(source: str) -> Weights:
    """One file's tensors, mapped from disk. A folder stands for its `pytorch_model.bin`."""
    path = locate(source)
    path = path / "pytorch_model.bin" if path.is_dir() else path
    try:
        stored = _decode(path)
    except pickle.UnpicklingError as error:
        cause = "is damaged"
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"holds pickled code ({found[1]}), which is never run"
        elif not zipfile.is_zipfile(path):
            cause += ", or in torch's format from before 1.6. Save it as a .safetensors file"
        raise ModelError(f"{path} {cause}.") from error
    except Exception as error:  # Each format's reader fails in its own ways.
        raise ModelError(f"{path} is damaged, or is not a weights file: {error}") from error
    if isinstance(stored, dict):
        stored = stored.get("base_model", stored)
    if not isinstance(stored, dict) or not all(isinstance(x, Tensor) for x in stored.values()):
        raise ModelError(f"{path} is not a table of tensors.")
    return {str(key).removeprefix("module."): tensor for key, tensor in stored.items()}


def _decode(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    if zipped := zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if broken := archive.testzip():  # torch.load does not look at the checksums.
                raise ValueError(f"the checksum of {broken} is wrong")
    with torch.serialization.safe_globals(PLAIN_DATA):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=zipped)


def read_folder(source: str) -> Weights:
    """All the tensors of a transformers folder, whole or in shards."""
    path = any_member(source, FOLDER_FILES)
    if path.suffix != ".json":
        return read(str(path))
    shards = sorted(set(read_json(path).get("weight_map", {}).values()))
    return {key: x for shard in shards for key, x in read(f"{source}/{shard}").items()}


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is damaged: {error}") from error


def shapes(module: nn.Module, prefix: str = "") -> dict[str, tuple[int, ...]]:
    return {prefix + key: tuple(tensor.shape) for key, tensor in module.state_dict().items()}


def split(weights: Weights, prefix: str) -> tuple[Weights, Weights]:
    """The tensors whose names start with `prefix`, and the others."""
    inside = {key: tensor for key, tensor in weights.items() if key.startswith(prefix)}
    return inside, {key: tensor for key, tensor in weights.items() if key not in inside}


def check(expected: Mapping[str, Sequence[int]], weights: Weights, source: str) -> None:
    """Stop unless `weights` has exactly the expected names and shapes."""
    faults = {
        "missing": [key for key in expected if key not in weights],
        "unexpected": [key for key in weights if key not in expected],
        "of the wrong shape": [
            f"{key} is {list(tensor.shape)}, not {list(expected[key])}"
            for key, tensor in weights.items()
            if key in expected and tuple(tensor.shape) != tuple(expected[key])
        ],
    }
    found = [
        f"{len(keys)} {fault} ({'; '.join(keys[:3])}{'; ...' if keys[3:] else ''})"
        for fault, keys in faults.items()
        if keys
    ]
    if found:
        raise ModelError(f"{source} does not fit the model. Tensors: {', '.join(found)}.")


def finite(tensor: Tensor, key: str, source: str) -> Tensor:
    if not tensor.is_meta and not all(bound.isfinite() for bound in tensor.aminmax()):
        raise ModelError(f"{source} is damaged: {key} holds NaN or infinity.")
    return tensor


def fill(module: Module, weights: Weights, source: str, prefix: str = "") -> Module:
    """Give a module, which may be on the meta device, exactly `weights`: fp32, for inference."""
    check(shapes(module, prefix), weights, source)
    state = {
        key.removeprefix(prefix): finite(x.float(), key, source) if x.is_floating_point() else x
        for key, x in weights.items()
    }
    module.load_state_dict(state, assign=True)
    return module.eval().requires_grad_(False)


def overwrite(own: Weights, weights: Weights, source: str) -> None:
    """Copy exactly `weights` into a model's `own` tensors, which keep their type and device."""
    check({name: x.shape for name, x in own.items()}, weights, source)
    for name, tensor in own.items():
        tensor.copy_(finite(weights[name], name, source))


def size_of(weights: Weights, key: str, source: str) -> tuple[int, ...]:
    """The shape of a tensor from which a model's size is told."""
    if key not in weights:
        raise ModelError(f"{source} is another kind of model: it has no {key}.")
    return tuple(weights[key].shape)


def count(weights: Weights, prefix: str) -> int:
    """How many numbered blocks follow `prefix`."""
    return len({key.removeprefix(prefix).split(".")[0] for key in split(weights, prefix)[0]})
