"""CLIP's text tower, from an OpenCLIP folder: RN50 for LEO's fusion, bigG for zero-shot names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import CLIPTextConfig, CLIPTextModelWithProjection

from leo_ros.models import checkpoints
from leo_ros.models.checkpoints import Weights
from leo_ros.models.sources import member

FILE = "open_clip_model.safetensors"
BLOCKS = "transformer.resblocks."
RENAMED = {
    "token_embedding.": "text_model.embeddings.token_embedding.",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "ln_final.": "text_model.final_layer_norm.",
    BLOCKS: "text_model.encoder.layers.",
    ".ln_": ".layer_norm",
    ".attn.": ".self_attn.",
    ".c_fc.": ".fc1.",
    ".c_proj.": ".fc2.",
}


class ClipText:
    def __init__(self, source: str) -> None:
        path = member(source, FILE)
        weights = checkpoints.read(str(path))
        settings = checkpoints.read_json(member(source, "open_clip_config.json"))["model_cfg"]
        width, self.features = checkpoints.size_of(weights, "text_projection", source)
        context = checkpoints.size_of(weights, "positional_embedding", source)[0]
        self._tokenizer = Tokenizer.from_file(str(member(source, "tokenizer.json")))
        self._tokenizer.enable_truncation(context)
        self._tokenizer.encode_special_tokens = True
        sizes: dict[str, Any] = {
            "vocab_size": checkpoints.size_of(weights, "token_embedding.weight", source)[0],
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "projection_dim": self.features,
            "num_hidden_layers": checkpoints.count(weights, BLOCKS),
            "num_attention_heads": settings["text_cfg"]["heads"],
            "max_position_embeddings": context,
            "hidden_act": "quick_gelu" if settings.get("quick_gelu") else "gelu",
            "bos_token_id": self._tokenizer.token_to_id("<|startoftext|>"),
            "eos_token_id": self._tokenizer.token_to_id("<|endoftext|>"),
        }
        with torch.device("meta"):
            model = CLIPTextModelWithProjection(CLIPTextConfig(**sizes))
        model.text_model.embeddings.position_ids = torch.arange(context)[None]
        self.model = checkpoints.fill(model, _text_weights(weights), str(path))

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """(N, features), not normalised."""
        rows = (torch.tensor([self._tokenizer.encode(text).ids]) for text in texts)
        return np.concatenate([self.model(ids).text_embeds.numpy() for ids in rows])


def _text_weights(stored: Weights) -> Weights:
    weights = {}
    for key, tensor in stored.items():
        if key.startswith(("visual.", "logit_")):
            continue
        for old, new in RENAMED.items():
            key = key.replace(old, new)
        if key == "text_projection":
            weights["text_projection.weight"] = tensor.T
        elif "in_proj_" in key:
            for name, part in zip("qkv", tensor.chunk(3), strict=True):
                weights[key.replace("in_proj_", f"{name}_proj.")] = part
        else:
            weights[key] = tensor
    return weights
