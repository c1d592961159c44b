"""The pointer head: marks which words name which thing, and what is asked of them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from leo_ros.models.leo.query import CHOICES, GOALS, MOTIONS, TAGS, Query, assemble


class PointerHead(nn.Module):
    """Reads the LLM's states both ways, since a word's role often shows only in later words."""

    def __init__(self, features: int, width: int, layers: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Dropout(0.1), nn.Linear(features, width))
        self.context = nn.Conv1d(width, width, 7, padding=3, groups=width // 16)
        self.slots = nn.Parameter(0.3 * torch.randn(len(CHOICES), width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 6, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.tag = nn.Linear(width, len(TAGS))
        self.choose = nn.ModuleList(nn.Linear(width, len(options)) for options in CHOICES.values())

    def forward(self, sentences: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """(words, features) each, to logits: (B, longest, TAGS), and (B, options) per choice."""
        x = nn.utils.rnn.pad_sequence(list(sentences), batch_first=True)
        lengths = torch.tensor([len(words) for words in sentences], device=x.device)
        padding = torch.arange(-len(CHOICES), x.shape[1], device=x.device) >= lengths[:, None]
        x = self.read(x).masked_fill(padding[:, len(CHOICES) :, None], 0)
        x = x + nn.functional.gelu(self.context(x.mT).mT)
        x = torch.cat([self.slots.expand(len(x), -1, -1), x], dim=1)
        for block in self.blocks:
            x = block(x, src_key_padding_mask=padding)
        x = self.norm(x)
        return self.tag(x[:, len(CHOICES) :]), [head(x[:, i]) for i, head in enumerate(self.choose)]

    def query(self, words: Sequence[str], states: Tensor) -> Query:
        tag_logits, choice_logits = self([states])
        shares = tag_logits[0].softmax(-1)
        tags = shares.argmax(-1).tolist()
        choices, sure = {}, {"words": min(_sureness(shares, tags, i) for i in range(len(tags)))}
        for (name, options), logits in zip(CHOICES.items(), choice_logits, strict=True):
            share, index = logits[0].softmax(-1).max(-1)
            choices[name], sure[name] = options[index], float(share)
        for kin in (MOTIONS, GOALS):  # Doubt within one of these is no doubt about moving.
            if choices["intent"] in kin:
                rows = [CHOICES["intent"].index(intent) for intent in kin]
                sure["intent"] = float(choice_logits[0][0].softmax(-1)[rows].sum())
        confidence = min(share for name, share in sure.items() if "quantity" not in name)
        return assemble(words, [TAGS[tag] for tag in tags], choices, confidence)


def _sureness(shares: Tensor, tags: list[int], index: int) -> float:
    """Whether a word beside a name is part of it, as "toy" in "toy bus", changes little."""
    beside = [*tags[max(index - 1, 0) : index], *tags[index + 1 : index + 2]]
    harmless = {TAGS.index("none"), *(tag for tag in beside if TAGS[tag].endswith(".noun"))}
    return float(shares[index, list(harmless) if tags[index] in harmless else tags[index]].sum())
