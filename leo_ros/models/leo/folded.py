"""LEO's encoders, rearranged for export: the same function of the same weights in less work.

`export.write` compares each with the plain module, which is the one that trains.
"""

from __future__ import annotations

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.models.layers import fold, gather
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.leo.scene_encoder import SceneEncoder, SpatialAttention


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = (nn.Parameter(x.detach(), False) for x in (weight, bias))
    return layer


class _Abstraction(nn.Module):
    """Rows are flat, as ONNX Runtime fuses a product with its bias and ReLU only in two axes."""

    def __init__(self, stage: Any) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            _linear(*fold(layer.conv.weight, None, layer.bn["bn"])) for layer in stage.mlps[0]
        )

    def forward(self, rows: Tensor, centres: Tensor | None, balls: Tensor | None) -> Tensor:
        """(B, N, 3 + C) points to one row for each ball, or for all. `centres` is (B, M, 3)."""
        layers: list[Any] = list(self.layers)
        if centres is None or balls is None:
            x = rows[:, None]
        elif rows.shape[-1] < 16 or not layers[1:]:
            x = gather(rows, balls) - F.pad(centres, (0, rows.shape[-1] - 3))[:, :, None]
        else:  # The first layer is linear, so it runs once a point, and not once a member.
            first = layers.pop(0)
            shifts = centres @ first.weight[:, :3].T
            x = (gather(first(rows), balls) - shifts[:, :, None]).relu()
        groups, x = x.shape[:3], x.flatten(0, 2)
        *hidden, last = layers
        for layer in hidden:
            x = layer(x).relu()
        # The bias and the ReLU keep the order of values, so they can follow the maximum.
        return ((x @ last.weight.T).view(*groups, -1).amax(2) + last.bias).relu()


class FoldedPointNet(nn.Module):
    def __init__(self, plain: PointNet) -> None:
        super().__init__()
        self.stages, self.fc = nn.ModuleList(map(_Abstraction, plain.encoder)), plain.fc

    def forward(self, rows: Tensor, *groups: Tensor) -> Tensor:
        for stage, centres, balls in zip(self.stages, groups[::2], groups[1::2], strict=False):
            xyz = gather(rows, centres)[..., :3]
            rows = torch.cat([xyz, stage(rows, xyz, balls)], -1)
        return self.fc(self.stages[-1](rows, None, None)[:, 0])


class _FoldedAttention(nn.Module):
    """For a batch of one. softmax(s + log g) is softmax(s) * g, normalised: no logarithm."""

    def __init__(self, plain: SpatialAttention) -> None:
        super().__init__()
        self.heads, self.fc, self.norm = plain.heads, plain.fc, plain.layer_norm
        scale = (plain.fc.in_features // plain.heads) ** -0.5
        self.q = _linear(plain.w_qs.weight * scale, plain.w_qs.bias * scale)
        self.k, self.v, self.gate = plain.w_ks, plain.w_vs, plain.lang_cond_fc

    def forward(self, x: Tensor, pairs: Tensor, padding: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        q, k, v, gate = (
            layer(rows).view(-1, self.heads, layer.out_features // self.heads)
            for layer in (self.q, self.k, self.v, self.gate)
        )
        spatial = (gate[..., :1] + gate[..., 1:] @ pairs).sigmoid().clamp(min=1e-6)
        weights = (q.transpose(0, 1) @ k.permute(1, 2, 0) + padding).softmax(-1)
        weights = weights * spatial.transpose(1, 2)
        mixed = weights @ v.transpose(0, 1) / weights.sum(-1, keepdim=True)
        return self.norm(x + self.fc(mixed.transpose(1, 2).reshape(-1, self.fc.in_features)))


def folded_scene_encoder(plain: SceneEncoder) -> SceneEncoder:
    folded: Any = copy.deepcopy(plain)
    for layer in folded.spatial_encoder:
        layer.self_attn = _FoldedAttention(layer.self_attn)
    return folded
