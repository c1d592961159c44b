"""The pointer head: marks which words name which thing, and what is asked of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from leo_ros.models.leo.query import CHOICES, GOALS, MOTIONS, TAGS, Query, assemble

_UNLIKELY = 3.0
"""In logits: odds of 1 to 20."""


class PointerHead(nn.Module):
    """Reads the LLM's states both ways, since a word's role often shows only in later words."""

    def __init__(
        self,
        features: int,
        width: int,
        layers: int,
        choices: Mapping[str, Sequence[str]] = CHOICES,
        tags: Sequence[str] = TAGS,
    ) -> None:
        super().__init__()
        self.choices, self.tags = choices, tags
        self.read = nn.Sequential(nn.Dropout(0.1), nn.Linear(features, width))
        self.context = nn.Conv1d(width, width, 7, padding=3, groups=width // 16)
        self.slots = nn.Parameter(0.3 * torch.randn(len(choices), width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, 6, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.tag = nn.Linear(width, len(tags))
        self.choose = nn.ModuleList(nn.Linear(width, len(options)) for options in choices.values())

    def forward(self, sentences: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """(words, features) each, to logits: (B, longest, TAGS), and (B, options) per choice."""
        x = nn.utils.rnn.pad_sequence(list(sentences), batch_first=True)
        lengths = torch.tensor([len(words) for words in sentences], device=x.device)
        slots = len(self.slots)
        padding = torch.arange(-slots, x.shape[1], device=x.device) >= lengths[:, None]
        x = self.read(x).masked_fill(padding[:, slots:, None], 0)
        x = x + nn.functional.gelu(self.context(x.mT).mT)
        x = torch.cat([self.slots.expand(len(x), -1, -1), x], dim=1)
        for block in self.blocks:
            x = block(x, src_key_padding_mask=padding)
        x = self.norm(x)
        return self.tag(x[:, slots:]), [head(x[:, i]) for i, head in enumerate(self.choose)]

    def decide(
        self,
        states: Tensor,
        kinships: Sequence[Sequence[str]] = (),
        wary: Sequence[str] = (),
        names: Sequence[slice] = (),
        unlikely: str = "",
    ) -> tuple[list[str], dict[str, str], float]:
        """One sentence's tags and choices, and the probability of the least certain.

        Doubt between the intents of one kinship does not count. A choice in `wary` keeps its first
        option unless another is nearly certain. Each of `names` spans the words of one name, which
        all count as the one that is most surely a noun, if any is. The odds of the intent
        `unlikely` are cut, and those between the others kept.
        """
        tag_logits, choice_logits = self([states])
        if unlikely:
            choice_logits[0][0, self.choices["intent"].index(unlikely)] -= _UNLIKELY
        shares = tag_logits[0].softmax(-1)
        nouns = [tag.endswith(".noun") for tag in self.tags]
        for span in names:
            surest = shares[span][shares[span][:, nouns].amax(1).argmax()].clone()
            if nouns[surest.argmax()]:
                shares[span] = surest
        tags = shares.argmax(-1).tolist()
        choices, sure = (
            {},
            {"words": min(self._sureness(shares, tags, i) for i in range(len(tags)))},
        )
        for (name, options), logits in zip(self.choices.items(), choice_logits, strict=True):
            share, index = logits[0].softmax(-1).max(-1)
            choices[name], sure[name] = options[index], float(share)
            if name in wary and share < 0.95:
                choices[name] = options[0]
        for kin in kinships:
            if choices["intent"] in kin:
                rows = [self.choices["intent"].index(intent) for intent in kin]
                sure["intent"] = float(choice_logits[0][0].softmax(-1)[rows].sum())
        confidence = min(share for name, share in sure.items() if "quantity" not in name)
        return [self.tags[tag] for tag in tags], choices, confidence

    def query(
        self, words: Sequence[str], states: Tensor, names: Sequence[slice] = (), unlikely: str = ""
    ) -> Query:
        decided = self.decide(states, (MOTIONS, GOALS), names=names, unlikely=unlikely)
        return assemble(words, *decided)

    def _sureness(self, shares: Tensor, tags: list[int], index: int) -> float:
        """Whether a word beside a name is part of it, as "toy" in "toy bus", changes little.

        Nor does it matter whether a word that stands alone, as "orange" may, is colour or name.
        """
        role = self.tags[tags[index]].partition(".")[0]
        either = [i for i, tag in enumerate(self.tags) if tag in (f"{role}.noun", f"{role}.color")]
        if tags[index] in either and sum(tag in either for tag in tags) == 1:
            return float(shares[index, either].sum())
        beside = [*tags[max(index - 1, 0) : index], *tags[index + 1 : index + 2]]
        harmless = {
            self.tags.index("none"),
            *(tag for tag in beside if self.tags[tag].endswith(".noun")),
        }
        return float(
            shares[index, list(harmless) if tags[index] in harmless else tags[index]].sum()
        )
