"""Nano's folder of weights: one safetensors file, with the configuration in its header."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from leo_ros.errors import ModelError
from leo_ros.models import checkpoints
from leo_ros.models.leo import adapters
from leo_ros.models.leo.nano import Nano, NanoConfig
from leo_ros.models.sources import HUB, locate

FILE = "nano.safetensors"
FORMAT = "1"
_CONFIG = TypeAdapter(NanoConfig)
_BASE_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")


def cpu_dtype() -> torch.dtype:
    """bfloat16 where the processor has instructions for it; emulated, it is slower than float32."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def base_model(config: NanoConfig, dtype: torch.dtype, attention: str = "sdpa") -> tuple[Any, Any]:
    """The pretrained LLM and its tokenizer."""
    source = f"{HUB}{config.base}@{config.revision}"
    folder = locate(source, *_BASE_FILES)
    logging.disable_progress_bar()
    llm = AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, attn_implementation=attention, use_safetensors=True
    )
    return llm, AutoTokenizer.from_pretrained(folder)


def save(model: Nano, folder: Path) -> None:
    own = model.own_tensors()
    tensors = {name: x.half() if x.is_floating_point() else x for name, x in own.items()}
    header = {"format": FORMAT, "config": _CONFIG.dump_json(model.nano).decode()}
    draft = folder / f".{FILE}.draft"
    draft.write_bytes(safetensors.torch.save(tensors, header))
    draft.replace(folder / FILE)


def load(folder: Path) -> Nano:
    """For inference: float32, with LoRA merged."""
    path = folder / FILE
    weights = checkpoints.read(str(path))
    with safetensors.safe_open(path, "pt") as file:
        header = file.metadata() or {}
    if header.get("format") != FORMAT:
        raise ModelError(f"{path} has format {header.get('format')}; this release reads {FORMAT}.")
    try:
        config = _CONFIG.validate_json(header.get("config", ""))
    except ValidationError as error:
        raise ModelError(f"{path} has a damaged configuration: {error}") from error
    merged = replace(config, leo=replace(config.leo, lora=None))
    model = Nano(merged, *base_model(config, torch.float32))
    lora, weights = checkpoints.split(weights, adapters.PREFIX)
    own = model.own_tensors()
    checkpoints.check({name: x.shape for name, x in own.items()}, weights, str(path))
    for name, tensor in own.items():
        tensor.copy_(checkpoints.finite(weights[name], name, str(path)))
    if config.leo.lora:
        adapters.merge(model.llm_model, lora, config.leo.lora, str(path))
    return model.eval().requires_grad_(False)
