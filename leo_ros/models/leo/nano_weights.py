"""Nano's folder of weights."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import torch

from leo_ros.models import packs
from leo_ros.models.leo.nano import Nano, NanoConfig

FILE = "nano.safetensors"


def save(model: Nano, folder: Path) -> None:
    packs.write(folder / FILE, model.own_tensors(), model.nano)


def load(folder: Path, dtype: torch.dtype = torch.float32) -> Nano:
    """For inference, with LoRA merged. `dtype` is the LLM's."""
    config, weights = packs.read(folder / FILE, NanoConfig)
    merged = replace(config, leo=replace(config.leo, lora=None))
    base = packs.base_model(config, dtype)
    with packs.building(weights, folder / FILE):
        model = Nano(merged, *base)
    return packs.fill(model, weights, config.leo.lora, folder / FILE)
