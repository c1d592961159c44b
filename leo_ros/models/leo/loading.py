"""Fills `Leo` from files in its authors' layout."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import torch
from transformers import LlamaConfig

from leo_ros.errors import ModelError
from leo_ros.models import checkpoints, llm
from leo_ros.models.checkpoints import Weights
from leo_ros.models.leo import adapters
from leo_ros.models.leo.config import ImageConfig, LeoConfig, LoraConfig, PointNetConfig
from leo_ros.models.leo.image_encoder import ImageEncoder
from leo_ros.models.leo.model import Leo
from leo_ros.models.leo.pointnet import PointNet

LORA = LoraConfig()
TIMM_NAMES = {
    r"^stem\.0": "embeddings.patch_embeddings",
    r"^stem\.1": "embeddings.layernorm",
    r"^stages": "encoder.stages",
    r"downsample": "downsampling_layer",
    r"blocks": "layers",
    r"gamma": "layer_scale_parameter",
    r"conv_dw": "dwconv",
    r"\.norm\.": ".layernorm.",
    r"mlp\.fc": "pwconv",
}


def check_base(config: LlamaConfig, source: str) -> None:
    """Later Vicunas have the same shapes, and would load and then talk nonsense."""
    other = re.search(r"vicuna[^/]*-(v0|v1\.[2-9])", source, re.IGNORECASE)
    if other or (config.max_position_embeddings, config.rms_norm_eps) != (2048, 1e-6):
        raise ModelError(
            f"{source} is the wrong base model. LEO was trained on Vicuna v1.1, which has a "
            "context of 2048 and an rms_norm_eps of 1e-06."
        )


def pointnet(weights: Weights, source: str) -> PointNet:
    with torch.device("meta"):
        module = PointNet(PointNetConfig())
    return checkpoints.fill(module, weights, source)


def image_encoder(weights: Weights, source: str) -> ImageEncoder:
    """From timm's names. The head is left out, as LEO does not use it."""
    stages = [f"stages.{i}.blocks." for i in range(max(checkpoints.count(weights, "stages."), 1))]
    config = ImageConfig(
        tuple(checkpoints.count(weights, stage) for stage in stages),
        tuple(checkpoints.size_of(weights, f"{stage}0.gamma", source)[0] for stage in stages),
    )
    renamed = {}
    for key, tensor in checkpoints.split(weights, "head.")[1].items():
        for pattern, name in TIMM_NAMES.items():
            key = re.sub(pattern, name, key)
        renamed[key] = tensor
    with torch.device("meta"):
        module = ImageEncoder(config)
    return checkpoints.fill(module, renamed, source)


def trained_parts(config: LlamaConfig, trained: Weights, source: str) -> Leo:
    """A `Leo` with the checkpoint's scene encoder and projections. The rest is still empty."""
    clip = trained.get("clip_proj.weight")
    sizes = LeoConfig(
        lora=None,
        image_features=checkpoints.size_of(trained, "img_proj.weight", source)[-1],
        clip_features=None if clip is None else clip.shape[-1],
    )
    with torch.device("meta"):
        leo = Leo(sizes, llm.skeleton(config))
    parts = {n: part for n, part in leo.named_children() if n not in ("pointnet", "llm_model")}
    expected = checkpoints.shapes(torch.nn.ModuleDict(parts)) | adapters.shapes(leo.llm_model, LORA)
    checkpoints.check(expected, trained, source)
    checkpoints.fill(
        torch.nn.ModuleDict(parts), checkpoints.split(trained, adapters.PREFIX)[1], source
    )
    return leo


def merged_llm(
    config: LlamaConfig, base: Weights, trained: Weights, place: llm.Placement, source: str
) -> Any:
    """The base LLM with the checkpoint's LoRA added to its weights."""
    update = partial(adapters.update, trained, LORA, place.device)
    return llm.load(config, base, place, source, update)
