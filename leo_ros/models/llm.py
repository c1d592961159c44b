"""Loads the LLaMA that both papers build on: strictly, a tensor at a time, in 32 to 4 bits."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

from leo_ros.errors import ModelError
from leo_ros.models import checkpoints
from leo_ros.models.checkpoints import Weights
from leo_ros.models.hardware import NotEnoughMemory
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.sources import member

GB = 1e9
BYTES_PER_WEIGHT = {32: 4.0, 16: 2.0, 8: 1.1, 4: 0.5625}
"""NF4 adds one fp32 scale to each 64 weights. LLM.int8 leaves gaps in the allocator's blocks."""
WORKSPACE = 0.08
"""Activations and the allocator's slack, as a share of the weights in 16 bits."""


@dataclass(frozen=True)
class Placement:
    """Where an LLM goes, and in what form."""

    device: torch.device
    dtype: torch.dtype
    bits: int


def placement(settings: RuntimeSettings, bits: int, half: torch.dtype) -> Placement:
    """`half` is the 16-bit type that the model's authors ran it in."""
    on_gpu = settings.device != "cpu" and torch.cuda.is_available()
    if not on_gpu and settings.device not in ("auto", "cpu"):
        raise ModelError(
            f"The profile asks for device '{settings.device}', but torch {torch.__version__} "
            "finds no CUDA device. See docs/profiles.md, or use the profile 'nano'."
        )
    if bits < 16 and not importlib.util.find_spec("bitsandbytes"):
        raise ModelError(f"{bits}-bit loading needs bitsandbytes: pip install bitsandbytes")
    if bits == 8 or (on_gpu and not torch.cuda.is_bf16_supported(including_emulation=False)):
        half = torch.float16
    elif not on_gpu:
        half = torch.bfloat16
    dtype = torch.float32 if bits == 32 else half
    return Placement(torch.device("cuda" if on_gpu else "cpu"), dtype, bits)


def read_config(source: str, model_type: str) -> LlamaConfig:
    values = checkpoints.read_json(member(source, "config.json"))
    if (found := values.pop("model_type", None)) != model_type:
        raise ModelError(f"{source} is a '{found}' model; a '{model_type}' model is needed.")
    # Some LLaMA conversions have a pad id of -1, which transformers refuses. Nothing is padded.
    values["pad_token_id"] = None
    return LlamaConfig(**values)


def skeleton(config: LlamaConfig) -> Any:
    with torch.device("meta"):
        return LlamaForCausalLM(config)


def memory_needed(config: LlamaConfig, bits: int, tokens: int) -> float:
    """Bytes for the weights, an attention cache of `tokens`, and working space."""
    model = skeleton(config)
    total = sum(weight.numel() for weight in model.parameters())
    layers = sum(weight.numel() for weight in model.model.layers.parameters())
    cached = 2 * tokens * sum(x.self_attn.k_proj.out_features for x in model.model.layers)
    wide = BYTES_PER_WEIGHT[max(bits, 16)]
    return layers * BYTES_PER_WEIGHT[bits] + (total - layers + cached + total * WORKSPACE) * wide


def memory_free(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        # A Jetson shares the system's memory, and CUDA counts its page cache as taken.
        if not torch.cuda.get_device_properties(device).is_integrated:
            return torch.cuda.mem_get_info()[0]
    return psutil.virtual_memory().available


def require_memory(source: str, needed: float, place: Placement) -> None:
    if needed > (free := memory_free(place.device)):
        advice = "Set `bits: 4` in the profile" if place.bits > 4 else "Use the profile 'nano'"
        raise NotEnoughMemory(
            f"{source} in {place.bits} bits needs {needed / GB:.1f} GB of {place.device.type} "
            f"memory, and {free / GB:.1f} GB is free. {advice}, or free some memory."
        )


def avoid_cudnn_attention() -> None:
    """In the whole process. torch prefers it on an H100 or a B200, where it spends tens of
    milliseconds on a plan for each new length: in generation, for every token."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def load(
    config: LlamaConfig,
    weights: Weights,
    place: Placement,
    source: str,
    update: Callable[[str], Tensor | None] = lambda key: None,
) -> Any:
    """The LLM with exactly `weights`.

    `update` gives what to add to a weight. LoRA is merged that way, in fp32 and before
    quantising, so that it costs nothing at inference and the 16-bit model is never in memory.
    """
    avoid_cudnn_attention()
    model = skeleton(config)
    weights = {key: x for key, x in weights.items() if not key.endswith("rotary_emb.inv_freq")}
    if config.tie_word_embeddings and "model.embed_tokens.weight" in weights:
        weights.setdefault("lm_head.weight", weights["model.embed_tokens.weight"])
    checkpoints.check(checkpoints.shapes(model), weights, source)
    for key, stored in weights.items():
        # A weight that took part of a freed block would keep all of it from being given back.
        torch.cuda.empty_cache()
        tensor = checkpoints.finite(stored.to(place.device), key, source)
        if (delta := update(key)) is not None:
            tensor = tensor.float() + delta
        torch.cuda.empty_cache()
        path, _, leaf = key.rpartition(".")
        if place.bits < 16 and key.endswith("_proj.weight"):
            model.set_submodule(path, _quantized(tensor, place))
        else:
            weight = nn.Parameter(tensor.to(place.dtype), requires_grad=False)
            model.get_submodule(path).register_parameter(leaf, weight)
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to(place.device)
    return model.eval()


def _quantized(weight: Tensor, place: Placement) -> nn.Module:
    from bitsandbytes import nn as bnb

    outputs, inputs = weight.shape
    layer: Any
    if place.bits == 8:
        layer = bnb.Linear8bitLt(inputs, outputs, False, False, threshold=6.0, device="meta")
        layer.weight = bnb.Int8Params(weight.half().cpu(), False, has_fp16_weights=False)
    else:
        nf4: dict[str, Any] = {"quant_type": "nf4", "compress_statistics": False}
        layer = bnb.Linear4bit(inputs, outputs, False, place.dtype, device="meta", **nf4)
        layer.weight = bnb.Params4bit(weight.to(place.dtype), False, module=layer, **nf4)
    return layer.to(place.device)
