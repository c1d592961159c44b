"""Tensor operations that both point encoders use."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of (B, N, C) `values` at (B, ...) `index`, as (B, ..., C): one ONNX Gather."""
    first_rows = torch.arange(values.shape[0], device=index.device) * values.shape[1]
    flat = index + first_rows.reshape(-1, *[1] * (index.dim() - 1))
    return F.embedding(flat, values.flatten(0, 1))


def normed_linear(x: Tensor, weight: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d) -> Tensor:
    """A 1x1 convolution and its BatchNorm on channels-last `x`: one product when not training."""
    if norm.training:
        y = F.linear(x, weight.flatten(1), bias)
        return norm(y.flatten(0, -2)).view_as(y)
    return F.linear(x, *fold(weight, bias, norm))


def fold(weight: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """The weight and bias of one linear layer that does a 1x1 convolution and its BatchNorm."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    shift = -norm.running_mean if bias is None else bias - norm.running_mean
    return weight.flatten(1) * scale[:, None], shift * scale + norm.bias
