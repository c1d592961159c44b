"""The small LLM inside both nano models: its prompts, the states that heads read, its answers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache

from leo_ros.models import llm
from leo_ros.models.generation import CACHE
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.perception.vocabulary import join

Pieces = list[int]
"""Token ids. A negative one, -1 - i, stands for row i of the `tokens` that come with them."""
_LONGEST_ANSWER = 160


def cpu_dtype() -> torch.dtype:
    """bfloat16 where the processor has instructions for it; emulated, it is slower than float32."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


class Speaker(nn.Module):
    llm_model: Any

    def listen(self, tokenizer: Any, taps: Sequence[int]) -> None:
        """Call once `llm_model` is set. `run` then gives the states after each of `taps` layers."""
        self.taps = taps
        self.tokenizer = tokenizer
        self.end: int = tokenizer.eos_token_id
        self._encode = lru_cache(65536)(
            lambda text: tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        )
        self._tapped: dict[int, Tensor] = {}
        for depth in taps:
            self.decoder.layers[depth - 1].register_forward_hook(
                lambda _, __, states, depth=depth: self._tapped.update({depth: states})
            )

    def settle(self, settings: RuntimeSettings) -> torch.device:
        """Moves to the device that the settings give, in its quickest precision."""
        device = llm.placement(settings, 32, torch.float32).device
        self.to(device)
        if device.type == "cpu":
            # Parameters only: the rotary table must stay in float32.
            for parameter in self.llm_model.parameters():
                parameter.data = parameter.data.to(cpu_dtype())
        return device

    @property
    def decoder(self) -> Any:
        return self.llm_model.get_decoder()

    def own_tensors(self) -> dict[str, Tensor]:
        """Everything but the base LLM."""
        state = self.state_dict()
        return {k: v for k, v in state.items() if not k.startswith("llm_model.") or "lora_" in k}

    def sentence(self, words: Sequence[str]) -> tuple[Pieces, list[int]]:
        """The words' tokens, and the place of each word's last token among them."""
        parts = [self._encode(join(["_", word])[1:]) for word in words]
        return list(chain(*parts)), [end - 1 for end in accumulate(map(len, parts))]

    def notes(self, notes: Sequence[str | int]) -> Pieces:
        """The chain of thought between a question and its answer."""
        parts = [
            self._encode(f" {note}") if isinstance(note, str) else [-2 - note] for note in notes
        ]
        return [*self._encode("\n"), *chain(*parts), *self._encode("\nASSISTANT:")]

    def answer(self, text: str) -> Pieces:
        return [*self._encode(f" {text}"), self.end]

    def embed(self, pieces: Pieces, tokens: Tensor) -> Tensor:
        ids = torch.tensor(pieces, device=tokens.device)
        embeds = self.decoder.embed_tokens(ids.clamp(min=0))
        return torch.where(ids[:, None] < 0, tokens[(-1 - ids).clamp(min=0)].to(embeds), embeds)

    def run(
        self, pieces: Pieces, tokens: Tensor, speak: bool, **arguments: Any
    ) -> tuple[Tensor, Tensor]:
        """The pointer's features and the last states, a row for each piece.

        The last states mean something only with `speak`; without it the upper layers are skipped.
        """
        depth = len(self.decoder.layers) if speak else max(self.taps)
        self.decoder.config.num_hidden_layers = depth
        embeds = self.embed(pieces, tokens)[None]
        last = self.decoder(inputs_embeds=embeds, **arguments).last_hidden_state[0]
        self.decoder.config.num_hidden_layers = len(self.decoder.layers)
        taps = [self._tapped.pop(depth)[0].float() for depth in self.taps]
        return torch.cat([nn.functional.layer_norm(x, x.shape[-1:]) for x in taps], dim=1), last

    def logits(self, states: Tensor) -> Tensor:
        return self.llm_model.get_output_embeddings()(states).float()

    def say(
        self,
        prompt: Pieces,
        tokens: Tensor,
        words: Sequence[str],
        notes: Sequence[str | int] = (),
        draft: str = "",
    ) -> str:
        """The LLM's greedy answer. `draft` only saves time: one pass takes all it agrees with."""
        cache = DynamicCache()
        unread = prompt + self.sentence(words)[0] + self.notes(notes)
        guess = self.answer(draft)[:-1] if draft else []
        said: list[int] = []
        while len(said) < _LONGEST_ANSWER and self.end not in said:
            _, last = self.run(unread + guess, tokens, True, use_cache=True, **{CACHE: cache})
            chosen = self.logits(last[len(unread) - 1 :]).argmax(1).tolist()
            agreed = next((i for i, token in enumerate(guess) if token != chosen[i]), len(guess))
            said += chosen[: agreed + 1]
            unread, guess = said[-1:], guess[agreed:]
            if guess:
                cache.crop(-len(guess))
                guess = guess[guess.index(said[-1]) + 1 if said[-1] in guess[:4] else 1 :]
        return str(self.tokenizer.decode(said, skip_special_tokens=True)).strip()
