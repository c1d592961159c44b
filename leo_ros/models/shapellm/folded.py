"""ReCon++, rearranged for export: the same function of the same weights in less work.

`export.write` compares it with the plain module, which is the one that trains.
"""

from __future__ import annotations

import copy
from typing import Any

from torch import Tensor, nn

from leo_ros.models.shapellm.blocks import Attention
from leo_ros.models.shapellm.recon import Recon


class _FoldedCrossAttention(nn.Module):
    """For a batch of one. The few queries pass through the keys' and values' weights, and the
    many patches through neither. The keys' bias moves all of a query's scores alike, so it goes."""

    def __init__(self, plain: Attention) -> None:
        super().__init__()
        self.q, self.proj, self.heads, self.width = plain.q, plain.proj, plain.heads, plain.width
        keys, values = plain.kv.weight.detach().view(2, self.heads, -1, self.width)
        self.keys, self.values = (nn.Parameter(x, False) for x in (keys, values.mT.contiguous()))
        self.shift = nn.Parameter(plain.kv.bias.detach()[self.width :], False)

    def forward(self, x: Tensor, context: Tensor, allowed: None = None) -> Tensor:
        size = self.width // self.heads
        q = self.q(x).view(-1, self.heads, size).transpose(0, 1) * size**-0.5
        weights = ((q @ self.keys).flatten(0, 1) @ context[0].T).softmax(-1)
        mixed = (weights @ context[0]).view(self.heads, -1, self.width) @ self.values
        return self.proj(mixed.transpose(0, 1).reshape(x.shape) + self.shift)


def folded_recon(plain: Recon) -> Recon:
    """It shares the plain one's weights."""
    folded: Any = copy.deepcopy(plain, {id(weight): weight for weight in plain.parameters()})
    for block in folded.model.encoder.blocks["global_blocks"]:
        block.attn = _FoldedCrossAttention(block.attn)
    return folded
