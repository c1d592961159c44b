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


def load(folder: Path) -> Nano:
    """For inference: float32, with LoRA merged."""
    config, weights = packs.read(folder / FILE, NanoConfig)
    merged = replace(config, leo=replace(config.leo, lora=None))
    model = Nano(merged, *packs.base_model(config, torch.float32))
    return packs.fill(model, weights, config.leo.lora, folder / FILE)
