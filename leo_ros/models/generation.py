"""Text generation from embeddings, for both papers' models.

Two things make it quicker and smaller than `transformers.generate`, with the same result:

- All beams live in one sequence, and an attention mask shows each only its own ancestors. The
  prompt is read and cached once, not once per beam, and the cache is never reordered.
- The cache outlives a call, so a second question about a scene does not read the scene again.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, LlamaModel

from leo_ros.errors import ModelError

CACHE = (
    "cache" if "cache" in inspect.signature(LlamaModel.forward).parameters else "past_key_values"
)
"""transformers renamed this argument in the course of version 5."""


@dataclass(frozen=True)
class Search:
    """Beam search as transformers 4.28 scored it. One beam without a penalty is greedy."""

    beams: int = 1
    max_new_tokens: int = 255
    repetition_penalty: float = 1.0
    seen: tuple[int, ...] = ()
    """The ids that the repetition and length penalties count before the first new token."""
    choices: Sequence[range] = ()
    """If given, the ids allowed at each step; there are exactly that many steps."""


class Generator:
    """Generates for one prompt at a time. Not thread-safe."""

    def __init__(self, llm: Any, eos: int) -> None:
        self.llm, self.eos = llm, eos
        self._kept: tuple[Tensor, Any] | None = None

    @torch.inference_mode()
    def embed(self, ids: Sequence[int]) -> Tensor:
        table = self.llm.get_input_embeddings()
        return table(torch.tensor(ids, dtype=torch.long, device=table.weight.device))

    def forget(self) -> None:
        self._kept = None

    @torch.inference_mode()
    def __call__(self, prompt: Tensor, search: Search) -> list[int]:
        """The ids that follow (T, width) `prompt`, without the EOS."""
        try:
            cache, logits = self._read(prompt)
            ids = self._search(cache, logits, len(prompt), search)
        except torch.OutOfMemoryError as error:
            raise ModelError("The GPU ran out of memory. Lower `beams` or `bits`.") from error
        self._kept = prompt, cache
        return ids

    def _read(self, prompt: Tensor) -> tuple[Any, Tensor]:
        """Run the part of the prompt that the last call did not."""
        previous, cache = self._kept or (prompt[:0], DynamicCache())
        self._kept = None
        shared = min(len(previous), len(prompt) - 1)
        shared = int((previous[:shared] == prompt[:shared]).all(-1).cumprod(0).sum())
        if shared:
            cache.crop(shared - cache.get_seq_length())
        else:
            cache = DynamicCache()
        read = self.llm(
            inputs_embeds=prompt[None, shared:],
            use_cache=True,
            logits_to_keep=1,
            **{CACHE: cache},
        )
        return cache, read.logits[0]

    def _search(self, cache: Any, logits: Tensor, start: int, search: Search) -> list[int]:
        steps = len(search.choices) or search.max_new_tokens
        beams: list[list[int]] = [[]]
        totals = torch.zeros(1, device=logits.device)
        visible = torch.ones(1, start, dtype=torch.bool, device=logits.device)
        finished: list[tuple[float, list[int]]] = []
        for step in range(steps):
            scores = _scores(logits, beams, search) + totals[:, None]
            best, flat = scores.flatten().topk(2 * search.beams)
            length = max(len(search.seen) + step, 1)
            survivors = []
            for rank, (total, index) in enumerate(zip(best.tolist(), flat.tolist(), strict=True)):
                parent, token = divmod(index, scores.shape[1])
                if token != self.eos:
                    survivors.append((rank, parent, token))
                elif rank < search.beams:
                    finished.append((total / length, beams[parent]))
            finished = sorted(finished, key=lambda entry: -entry[0])[: search.beams]
            if len(finished) == search.beams and finished[-1][0] >= float(best[0]) / length:
                return finished[0][1]
            ranks, parents, tokens = map(list, zip(*survivors[: search.beams], strict=True))
            totals = best[ranks]
            beams = [[*beams[parent], token] for parent, token in zip(parents, tokens, strict=True)]
            if step + 1 < steps:
                own = torch.eye(len(beams), dtype=torch.bool, device=visible.device)
                visible = torch.cat([visible[parents], own], 1)
                logits = self._advance(cache, tokens, visible, start + step)
        finished.append((float(totals[0]) / (len(search.seen) + steps), beams[0]))
        return max(finished, key=lambda entry: entry[0])[1]

    def _advance(self, cache: Any, tokens: list[int], visible: Tensor, position: int) -> Tensor:
        embeds = self.embed(tokens)[None]
        hidden = embeds.new_zeros(visible.shape).masked_fill(~visible, -torch.inf)
        return self.llm(
            inputs_embeds=embeds,
            attention_mask=hidden[None, None] if len(tokens) > 1 else None,
            position_ids=torch.full((1, len(tokens)), position, device=embeds.device),
            use_cache=True,
            **{CACHE: cache},
        ).logits[0]


def _scores(logits: Tensor, beams: list[list[int]], search: Search) -> Tensor:
    scores = logits.float().log_softmax(-1)
    if scores.isnan().any():
        raise ModelError("The LLM's output is not finite. Try other `bits` in the profile.")
    if search.repetition_penalty != 1:
        used = [[*search.seen, *beam] for beam in beams]
        index = torch.tensor(used, dtype=torch.long, device=scores.device)
        scores.scatter_(1, index, scores.gather(1, index) * search.repetition_penalty)
    if search.choices:
        allowed = search.choices[len(beams[0])]
        scores[:, : allowed.start] = scores[:, allowed.stop :] = -torch.inf
    return scores
