"""ReCon++'s layers. Parameter names are the released file's."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.models.layers import normed_linear


class PointMlp(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        first, last = nn.Conv1d(inputs, hidden, 1), nn.Conv1d(hidden, outputs, 1)
        super().__init__(first, nn.BatchNorm1d(hidden), nn.ReLU(), last)

    def forward(self, x: Tensor) -> Tensor:
        first, norm, relu, last = self.children()
        x = relu(normed_linear(x, first.weight, first.bias, norm))  # type: ignore[arg-type]
        return F.linear(x, last.weight[..., 0], last.bias)  # type: ignore[arg-type,index]


class PatchEmbedding(nn.Module):
    """(B, groups, size, 6) to (B, groups, width)."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.first_conv = PointMlp(6, inner // 2, inner)
        self.second_conv = PointMlp(2 * inner, 2 * inner, width)

    def forward(self, patches: Tensor) -> Tensor:
        x = self.first_conv(patches)
        return self.second_conv(torch.cat([x.amax(2, keepdim=True).expand_as(x), x], -1)).amax(2)


def position_embedding(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, cross: bool) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        if cross:
            self.q, self.kv = nn.Linear(width, width), nn.Linear(width, 2 * width)
        else:
            self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, x: Tensor, context: Tensor | None, allowed: Tensor | None = None) -> Tensor:
        if context is None:
            parts = self.qkv(x).split(self.width, -1)
        else:
            parts = (self.q(x), *self.kv(context).split(self.width, -1))
        size = self.width // self.heads
        q, k, v = (p.reshape(*p.shape[:2], self.heads, size).transpose(1, 2) for p in parts)
        mixed = F.scaled_dot_product_attention(q, k, v, allowed, scale=size**-0.5)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    """Pre-norm attention and MLP. One norm serves both the queries and the context."""

    def __init__(self, width: int, heads: int, drop_path: float, cross: bool = False) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads, cross)
        self.mlp = nn.Sequential()
        self.mlp.add_module("fc1", nn.Linear(width, 4 * width))
        self.mlp.add_module("gelu", nn.GELU())
        self.mlp.add_module("fc2", nn.Linear(4 * width, width))
        self.drop_path = drop_path

    def forward(
        self, x: Tensor, context: Tensor | None = None, allowed: Tensor | None = None
    ) -> Tensor:
        """`allowed` is true where a row may attend to a column. None: everywhere."""
        context = None if context is None else self.norm1(context)
        x = x + self._drop(self.attn(self.norm1(x), context, allowed))
        return x + self._drop(self.mlp(self.norm2(x)))

    def _drop(self, x: Tensor) -> Tensor:
        return x * F.dropout(x.new_ones(len(x), 1, 1), self.drop_path) if self.training else x


def stack(width: int, heads: int, depth: int, drop_path: float, cross: bool) -> nn.ModuleList:
    rates = (drop_path * i / max(depth - 1, 1) for i in range(depth))
    return nn.ModuleList(Block(width, heads, rate, cross) for rate in rates)
