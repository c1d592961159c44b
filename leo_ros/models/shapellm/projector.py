"""Turns ReCon++'s features into the LLM's point tokens."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from leo_ros.models.shapellm.config import ProjectorConfig


def _mlp(config: ProjectorConfig) -> nn.Sequential:
    layers, width = nn.Sequential(), config.inputs
    for hidden in config.hidden:
        layers.extend([nn.Linear(width, hidden), nn.LayerNorm(hidden), nn.GELU()])
        width = hidden
    return layers.append(nn.Linear(width, config.outputs))


class Projector(nn.Module):
    def __init__(self, config: ProjectorConfig) -> None:
        super().__init__()
        self.config = config
        for i in (1, 2, 3):
            self.add_module(f"proj{i}", _mlp(config))
            if config.prompts:
                prompt = nn.Parameter(torch.zeros(1, config.prompts, config.outputs))
                self.register_parameter(f"prompt{i}", prompt)

    def forward(self, *features: Tensor) -> Tensor:
        """Position, local and global features, each projected and followed by its prompt."""
        tokens = []
        for i, (x, used) in enumerate(zip(features, self.config.used, strict=True), 1):
            if used:
                tokens.append(self.get_submodule(f"proj{i}")(x))
            if used and self.config.prompts:
                tokens.append(self.get_parameter(f"prompt{i}").expand(len(x), -1, -1))
        return torch.cat(tokens, 1)
