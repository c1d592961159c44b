"""Text generation from embeddings, for both papers' models.

Two things make it quicker and smaller than `transformers.generate`, with the same result:

- All beams live in one sequence, and an attention mask shows each only its own ancestors. The
  prompt is read and cached once, not once per beam, and the cache is never reordered.
- The cache outlives a call, so a second question about a scene does not read the scene again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from leo_ros.errors import ModelError
from leo_ros.models.decoder import Decoder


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

    def __init__(self, llm: Any, eos: int, take: bool = False) -> None:
        """With `take`, the first call moves the layers out of `llm`, into a faster form."""
        self.llm, self.eos, self._take = llm, eos, take

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.llm, take=self._take)

    @torch.inference_mode()
    def embed(self, ids: Sequence[int]) -> Tensor:
        table = self.llm.get_input_embeddings()
        return table(torch.tensor(ids, dtype=torch.long, device=table.weight.device))

    @torch.inference_mode()
    def __call__(self, prompt: Tensor, search: Search) -> list[int]:
        """The ids that follow (T, width) `prompt`, without the EOS."""
        try:
            return self._search(self.decoder.read(prompt)[-1:], len(prompt), search)
        except torch.OutOfMemoryError as error:
            raise ModelError("The GPU ran out of memory. Lower `beams` or `bits`.") from error

    def _search(self, states: Tensor, start: int, search: Search) -> list[int]:
        steps = len(search.choices) or search.max_new_tokens
        beams: list[list[int]] = [[]]
        totals = torch.zeros(1, device=states.device)
        visible = torch.ones(1, start, dtype=torch.bool, device=states.device)
        finished: list[tuple[float, list[int]]] = []
        for step in range(steps):
            scores = _scores(self.decoder.logits(states), beams, search) + totals[:, None]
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
                states = self.decoder.branch(self.embed(tokens), start + step, visible)
        finished.append((float(totals[0]) / (len(search.seen) + steps), beams[0]))
        return max(finished, key=lambda entry: entry[0])[1]


def _scores(logits: Tensor, beams: list[list[int]], search: Search) -> Tensor:
    scores = logits.log_softmax(-1)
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
