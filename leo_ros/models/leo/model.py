"""LEO (Huang et al., 2024): object, agent and image tokens in front of an LLM with LoRA."""

from __future__ import annotations

import logging
from typing import Any

from torch import Tensor, nn

from leo_ros.models.leo.config import LeoConfig, LoraConfig
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.leo.scene_encoder import SceneEncoder


def with_lora(llm: Any, lora: LoraConfig, dropout: float = 0.0) -> Any:
    """Freeze a transformers model and add peft adapters to it."""
    # peft imports bitsandbytes, which would warn of a 4-bit kernel that training never uses.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    import peft

    adapters = peft.LoraConfig(
        r=lora.rank,
        lora_alpha=lora.alpha,
        lora_dropout=dropout,
        target_modules=list(lora.targets),
        layers_to_transform=None if lora.layers is None else list(lora.layers),
    )
    return peft.get_peft_model(llm, adapters)


class Leo(nn.Module):
    """All of LEO's parts but the image encoder. Only the LLM's own weights start frozen."""

    def __init__(self, config: LeoConfig, llm: Any) -> None:
        """`llm` is a transformers causal language model."""
        super().__init__()
        self.config = config
        width = llm.config.hidden_size
        self.pointnet = PointNet(config.pointnet)
        self.pcd_encoder = SceneEncoder(config.scene)
        self.pcd_proj = nn.Linear(config.scene.width, width)
        if config.image_features:
            self.img_proj = nn.Linear(config.image_features, width)
        if config.clip_features:
            self.clip_proj = nn.Linear(config.clip_features, width)
        self.llm_model = with_lora(llm, config.lora) if config.lora else llm.requires_grad_(False)

    def scene_tokens(self, encoded: Tensor, clip: Tensor | None = None) -> Tensor:
        """The output of `pcd_encoder` as LLM embeddings."""
        return self._fuse(self.pcd_proj(encoded), clip)

    def image_token(self, features: Tensor, clip: Tensor | None = None) -> Tensor:
        """(B, image_features) to (B, 1, LLM width)."""
        return self._fuse(self.img_proj(features)[:, None], clip)

    def _fuse(self, tokens: Tensor, clip: Tensor | None) -> Tensor:
        """CLIP fusion: scale the tokens by the instruction's (B, clip_features) text feature."""
        return tokens if clip is None else tokens * self.clip_proj(clip)[:, None]
