"""Nano's form of the paper's action head: the LLM reads and writes poses as binned tokens."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from leo_ros.models.leo.actions import BINS, HISTORY, MOVES, NOWHERE, ActionTokens, Step

TOKENS = ActionTokens(len(MOVES) + sum(BINS))
"""Numbered apart from the LLM's vocabulary, so no text can spell one."""
SLOTS = TOKENS.pose_ids * 2
"""The ids allowed for each token of a step."""
_WAVES = 12
_KEY = 32


def spell(step: Step) -> list[int]:
    return [token for pose in step for token in TOKENS.encode_pose(pose)]


def history(past: Sequence[Step]) -> list[int]:
    padded = [(NOWHERE, NOWHERE)] * HISTORY + list(past)
    return [token for step in padded[-HISTORY:] for token in spell(step)]


class TokenHead(nn.Module):
    """Bins are sums of waves, in and out: what is learnt about one carries to its neighbours.

    The head can also copy the waves of a piece of the prompt. A 135M LLM does not learn that by
    itself in the time that a CPU allows.
    """

    waves: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        waves = torch.zeros(len(TOKENS.ids), len(BINS), 2 * _WAVES)
        periods = [torch.logspace(4, 9.5, _WAVES, base=2)] * 2
        periods.append(BINS[2] / torch.arange(1, _WAVES + 1))
        for axis, ids in enumerate(TOKENS.pose_ids):
            phases = 2 * torch.pi * torch.arange(len(ids))[:, None] / periods[axis]
            waves[ids.start : ids.stop, axis] = torch.cat([phases.sin(), phases.cos()], dim=1)
        self.register_buffer("waves", waves.flatten(1), persistent=False)
        self.read = nn.Linear(self.waves.shape[1], width, bias=False)
        self.write = nn.Linear(features, self.waves.shape[1])
        self.match = nn.Linear(features, 2 * _KEY, bias=False)
        self.copy = nn.Parameter(torch.ones(self.waves.shape[1]))
        nn.init.normal_(self.read.weight, std=0.03)
        nn.init.zeros_(self.write.weight)

    def forward(self, states: Tensor, carried: Tensor) -> Tensor:
        """Logits for each token of a step so far, over the ids of its slot.

        `states` has a row for each piece read, and `carried` the waves of each piece of the prompt.
        """
        queries, keys = self.match(states).chunk(2, dim=1)
        own = slice(len(carried) - 1, None)
        scores = (queries[own] @ keys[: len(carried)].T) / _KEY
        copied = scores.masked_fill(~carried.any(1), -torch.inf).softmax(1) @ carried
        logits = (0.1 * self.write(states[own]) + 3 * self.copy * copied) @ self.waves.T
        allowed = torch.zeros_like(logits, dtype=torch.bool)
        for row, ids in zip(allowed, SLOTS, strict=False):
            row[ids.start : ids.stop] = True
        return logits.masked_fill(~allowed, -torch.inf)
