"""Weights that `leo train` writes: one safetensors file, with the configuration in its header."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from leo_ros.drafts import replacing
from leo_ros.errors import ModelError
from leo_ros.models import checkpoints
from leo_ros.models.checkpoints import Weights
from leo_ros.models.leo import adapters
from leo_ros.models.leo.config import LoraConfig
from leo_ros.models.sources import HUB, locate
from leo_ros.models.speaker import Speaker

FORMAT = "1"
MAX_SIZE = 100_000
"""Of any whole number in a configuration."""
Config = TypeVar("Config")
Model = TypeVar("Model", bound=Speaker)
_BASE_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def base_model(config: Any, dtype: torch.dtype, attention: str = "sdpa") -> tuple[Any, Any]:
    """The pretrained LLM that `config.base` and `config.revision` name, and its tokenizer."""
    folder = locate(f"{HUB}{config.base}@{config.revision}", *_BASE_FILES)
    logging.disable_progress_bar()
    llm = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation=attention, use_safetensors=True
    )
    return llm, AutoTokenizer.from_pretrained(folder)


def write(path: Path, weights: Weights, config: Any, half: bool = True) -> None:
    """`half` leaves out variances, which can outgrow half precision."""
    tensors = {
        name: x.half() if half and x.is_floating_point() and not name.endswith("_var") else x
        for name, x in weights.items()
    }
    header = {"format": FORMAT, "config": TypeAdapter(type(config)).dump_json(config).decode()}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, header))


def is_pack(path: Path) -> bool:
    return "config" in _header(path)


def _header(path: Path) -> dict[str, str]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ModelError(f"{path} is damaged, or is not a weights file: {error}") from error


def read(path: Path, kind: type[Config]) -> tuple[Config, Weights]:
    weights, header = checkpoints.read(str(path)), _header(path)
    if header.get("format") != FORMAT:
        raise ModelError(f"{path} has format {header.get('format')}; this release reads {FORMAT}.")
    try:
        json.loads(config := header.get("config", ""), parse_int=_check_size)
        return TypeAdapter(kind).validate_json(config), weights
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path} has a damaged configuration: {error}") from error


def _check_size(digits: str) -> None:
    if not 0 <= int(digits) <= MAX_SIZE:
        raise ValueError(f"a size of {digits[:20]} is not from 0 to {MAX_SIZE:,}")


class _Budget(TorchFunctionMode):
    """Counts each new tensor of this thread, before it takes memory."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._tensors, self._values = 2 * len(weights), 2 * sum(map(torch.numel, weights.values()))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and func in (torch.empty, torch.zeros, torch.ones, torch.randn):
            self._tensors -= 1
            self._values -= torch.empty(*args, device="meta").numel()
            if min(self._tensors, self._values) < 0:
                raise ValueError("its configuration is of a far larger model than its tensors")
        return func(*args, **kwargs or {})


@contextmanager
def building(weights: Weights, path: Path) -> Iterator[None]:
    """Within, a model is made from a file's configuration, and may not outgrow that file."""
    try:
        with _Budget(weights):
            yield
    except (ArithmeticError, AssertionError, LookupError, RuntimeError, ValueError) as error:
        raise ModelError(f"{path} does not fit the model: {error}") from error


def fill(model: Model, weights: Weights, lora: LoraConfig | None, path: Path) -> Model:
    """For inference. The model has no adapters; those in `weights` are merged into its LLM."""
    adapted, weights = checkpoints.split(weights, adapters.PREFIX)
    checkpoints.overwrite(model.own_tensors(), weights, str(path))
    if lora:
        adapters.merge(model.llm_model, adapted, lora, str(path))
    return model.eval().requires_grad_(False)
