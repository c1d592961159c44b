"""Merges saved LoRA adapters into an LLM's weights. Inference therefore never imports peft."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from leo_ros.models import checkpoints
from leo_ros.models.checkpoints import Weights
from leo_ros.models.leo.config import LoraConfig

PREFIX = "llm_model."


def _name(key: str, half: str) -> str:
    return f"{PREFIX}base_model.model.{key.removesuffix('weight')}lora_{half}.default.weight"


def shapes(llm: Any, lora: LoraConfig) -> dict[str, tuple[int, ...]]:
    """The adapters that a `Leo` around this plain LLM saves."""
    expected: dict[str, tuple[int, ...]] = {}
    for key, shape in checkpoints.shapes(llm).items():
        parts = key.split(".")
        if parts[-2] in lora.targets and (lora.layers is None or int(parts[2]) in lora.layers):
            expected[_name(key, "A")] = (lora.rank, shape[1])
            expected[_name(key, "B")] = (shape[0], lora.rank)
    return expected


def update(saved: Weights, lora: LoraConfig, device: torch.device, key: str) -> Tensor | None:
    """What the adapters add to the LLM's weight `key`, in fp32."""
    if _name(key, "A") not in saved:
        return None
    names = (_name(key, half) for half in "AB")
    a, b = (checkpoints.finite(saved[n].to(device, torch.float32), n, "The LoRA") for n in names)
    return b * (lora.alpha / lora.rank) @ a


@torch.no_grad()
def merge(llm: Any, saved: Weights, lora: LoraConfig, source: str) -> None:
    """Add exactly the adapters `saved` to a plain LLM, in place."""
    checkpoints.check(shapes(llm, lora), saved, source)
    for key, weight in llm.named_parameters():
        if (delta := update(saved, lora, weight.device, key)) is not None:
            weight += delta
