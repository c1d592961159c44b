"""The Spatial Transformer and the agent token. Parameter names are the released file's."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.models.leo.config import SceneConfig

BANDS = 10
PAIR_FEATURES = 5
MASKED = -1e4
"""Added to the scores of padding: enough to give it no weight, and finite in fp16."""


def fourier(quaternions: Tensor) -> Tensor:
    """(B, 4) to (B, 84)."""
    bands = torch.linspace(1, 15, BANDS, device=quaternions.device)
    angles = math.pi * (quaternions[..., None] * bands).flatten(-2)
    return torch.cat([quaternions, angles.sin(), angles.cos()], -1)


def pairwise(centres: Tensor) -> Tensor:
    """(B, N, 3) to (B, N, N, 5): relative distance, then elevation and bearing as sin and cos."""
    x, y, z = (centres[:, :, None] - centres[:, None]).unbind(-1)
    flat = x * x + y * y
    distance, level = (flat + z * z + 1e-10).sqrt(), (flat + 1e-10).sqrt()
    relative = distance / distance.amax((1, 2), keepdim=True)
    return torch.stack([relative, z / distance, level / distance, y / level, x / level], -1)


class SpatialAttention(nn.Module):
    """Attention in which each query also chooses how to weigh where the others are."""

    def __init__(self, config: SceneConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.w_qs, self.w_ks, self.w_vs, self.fc = (nn.Linear(width, width) for _ in range(4))
        self.lang_cond_fc = nn.Linear(width, self.heads * (1 + PAIR_FEATURES))
        self.layer_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, pairs: Tensor, padding: Tensor) -> Tensor:
        q, k, v, gate = (
            layer(x).reshape(x.shape[0], x.shape[1], self.heads, -1)
            for layer in (self.w_qs, self.w_ks, self.w_vs, self.lang_cond_fc)
        )
        spatial = (gate[..., :1] + gate[..., 1:] @ pairs).sigmoid().clamp(min=1e-6).log()
        scores = q.transpose(1, 2) @ k.permute(0, 2, 3, 1) * q.shape[-1] ** -0.5
        weights = (scores + spatial.transpose(1, 2) + padding).softmax(-1)
        mixed = (weights @ v.transpose(1, 2)).transpose(1, 2).flatten(2)
        return self.layer_norm(x + self.dropout(self.fc(mixed)))


class SpatialLayer(nn.Module):
    def __init__(self, config: SceneConfig) -> None:
        super().__init__()
        self.self_attn = SpatialAttention(config)
        self.linear1 = nn.Linear(config.width, config.feedforward)
        self.linear2 = nn.Linear(config.feedforward, config.width)
        self.norm1, self.norm2 = nn.LayerNorm(config.width), nn.LayerNorm(config.width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, pairs: Tensor, padding: Tensor) -> Tensor:
        x = self.norm1(x + self.dropout(self.self_attn(x, pairs, padding)))
        return self.norm2(x + self.dropout(self.linear2(self.dropout(F.gelu(self.linear1(x))))))


class SceneEncoder(nn.Module):
    def __init__(self, config: SceneConfig) -> None:
        super().__init__()
        self.obj_proj = nn.Linear(config.features, config.width)
        self.obj_type_embed = nn.Embedding(2, config.width)
        self.anchor_feat = nn.Parameter(torch.zeros(1, 1, config.width))
        self.anchor_size = nn.Parameter(torch.ones(1, 1, 3))
        self.orient_encoder = nn.Linear(4 * (1 + 2 * BANDS), config.width)
        self.loc_layers = nn.Sequential(
            nn.Sequential(nn.Linear(6, config.width), nn.LayerNorm(config.width))
        )
        self.spatial_encoder = nn.ModuleList(SpatialLayer(config) for _ in range(config.layers))
        nn.init.normal_(self.obj_type_embed.weight, std=0.02)

    def forward(self, features: Tensor, locations: Tensor, mask: Tensor, pose: Tensor) -> Tensor:
        """One token for the agent, then one per object: (B, 1 + N, width).

        `features` is (B, N, features), `locations` (B, N, 6), `mask` (B, N) and true for real
        objects, `pose` (B, 7): the agent's position and quaternion. As in the released model,
        the locations of padding count towards the largest distance.
        """
        object_type, agent_type = self.obj_type_embed.weight
        agent = self.anchor_feat + self.orient_encoder(fourier(pose[:, 3:]))[:, None] + agent_type
        x = torch.cat([agent, self.obj_proj(features) + object_type], 1)
        agent_box = torch.cat([pose[:, None, :3], self.anchor_size.expand(x.shape[0], 1, 3)], -1)
        locations = torch.cat([agent_box, locations], 1)
        pairs = pairwise(locations[..., :3]).transpose(2, 3)
        padding = F.pad((1 - mask.to(features.dtype)) * MASKED, (1, 0))[:, None, None]
        where = self.loc_layers(locations)
        for layer in self.spatial_encoder:
            x = layer(x + where, pairs, padding)
        return x
