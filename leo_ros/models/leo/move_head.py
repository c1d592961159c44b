"""Nano's form of the paper's navigation head: an ego image and past moves in, a move token out."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from leo_ros.models.leo.actions import DRIVING
from leo_ros.perception.scene import GLIMPSE

READ = 3
"""The prompt ends with the last move, the ego image and the target. The head reads those."""


class MoveHead(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.ego = nn.Sequential(
            nn.Conv2d(4, 16, 4, 2, 1),
            nn.GELU(),
            nn.Conv2d(16, 16, 4, 2, 1),
            nn.GELU(),
            nn.Flatten(0),
            nn.Linear(GLIMPSE[0] * GLIMPSE[1], width),
        )
        self.place = nn.Linear(5, width)
        self.moves = nn.Parameter(0.15 * torch.randn(len(DRIVING), width))
        self.choose = nn.Sequential(
            nn.Linear(READ * features, 96), nn.GELU(), nn.Linear(96, len(DRIVING))
        )

    def image_token(self, glimpse: Tensor) -> Tensor:
        return self.ego(glimpse.permute(2, 0, 1) / 64 - 2)

    def place_tokens(self, centers: Tensor, radii: Tensor) -> Tensor:
        """From objects' places in the robot's frame: their directions, and how near they are."""
        away = centers[:, :2].norm(dim=1, keepdim=True).clamp(min=0.01)
        gap = away - radii[:, None]
        nearness = torch.tanh(gap * gap.new_tensor([3, 1, 0.3]) - gap.new_tensor([2.5, 1.5, 1]))
        return self.place(torch.cat([centers[:, :2] / away, nearness], dim=1))

    def forward(self, states: Tensor) -> Tensor:
        return self.choose(0.3 * states[-READ:].flatten())
