"""Fills the projector and the LLM from a ShapeLLM folder."""

from __future__ import annotations

import re
from typing import Any

import torch
from transformers import LlamaConfig

from leo_ros.errors import ModelError
from leo_ros.models import checkpoints, llm
from leo_ros.models.checkpoints import Weights
from leo_ros.models.shapellm.config import ProjectorConfig
from leo_ros.models.shapellm.projector import Projector

PROJECTOR = "model.mm_projector."
ENCODER_COPY = "model.vision_tower."
"""Unused: its authors overwrite this copy with the ReCon++ file."""


def projector_config(config: LlamaConfig, source: str) -> ProjectorConfig:
    values = config.to_dict()
    kind = re.fullmatch(r"mlp([1-4])x_gelu", str(values.get("mm_projector_type")))
    if not kind or not {"mm_hidden_size", "prompt_token_num"} <= values.keys():
        raise ModelError(f"{source} is not ShapeLLM: its config.json names no point projector.")
    return ProjectorConfig(
        inputs=values["mm_hidden_size"],
        outputs=config.hidden_size,
        hidden=tuple(1024 * 2**i for i in range(int(kind[1]))),
        prompts=values["prompt_token_num"],
        used=tuple(values.get(f"with_{name}", True) for name in ("ape", "local", "global")),
    )


def projector_and_llm(
    config: LlamaConfig, weights: Weights, place: llm.Placement, source: str
) -> tuple[Projector, Any]:
    own, rest = checkpoints.split(checkpoints.split(weights, ENCODER_COPY)[1], PROJECTOR)
    with torch.device("meta"):
        projector = Projector(projector_config(config, source))
    checkpoints.fill(projector, own, source, PROJECTOR)
    return projector.to(place.device), llm.load(config, rest, place, source)
