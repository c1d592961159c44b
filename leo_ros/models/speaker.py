"""The small LLM inside both nano models: its prompts, the states that heads read, its answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor, nn

from leo_ros.models import llm
from leo_ros.models.decoder import Decoder
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.perception.vocabulary import join

Pieces = list[int]
"""Token ids. A negative one, -1 - i, stands for row i of the `tokens` that come with them."""
_LONGEST_ANSWER = 160
_STRIDE = 8
"""Tokens of a draft to try after it went wrong. So few cost little more than one."""


def cpu_dtype() -> torch.dtype:
    """bfloat16 where the processor has instructions for it; emulated, it is slower than float32."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def quickest_dtype(settings: RuntimeSettings) -> torch.dtype:
    on_cpu = llm.placement(settings, 32, torch.float32).device.type == "cpu"
    return cpu_dtype() if on_cpu else torch.float32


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
        """Moves to the device that the settings give, for inference.

        `features` and `say` then work, and `run` no longer does.
        """
        device = llm.placement(settings, 32, torch.float32).device
        self.to(device)
        self.engine = Decoder(self.llm_model, self.taps, take=True)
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
        """For training: the pointer's features and the last states, a row for each piece.

        The last states mean something only with `speak`; without it the upper layers are skipped.
        """
        depth = len(self.decoder.layers) if speak else max(self.taps)
        self.decoder.config.num_hidden_layers = depth
        embeds = self.embed(pieces, tokens)[None]
        last = self.decoder(inputs_embeds=embeds, **arguments).last_hidden_state[0]
        self.decoder.config.num_hidden_layers = len(self.decoder.layers)
        return _side_by_side([self._tapped.pop(depth)[0] for depth in self.taps]), last

    def features(self, pieces: Pieces, tokens: Tensor) -> Tensor:
        """The first result of `run`. What the last call shares with this one is not read again."""
        embeds = self.embed(pieces, tokens)
        return _side_by_side([self.engine.read(embeds, depth) for depth in self.taps])

    def logits(self, states: Tensor) -> Tensor:
        return self.llm_model.get_output_embeddings()(states).float()

    def say(
        self,
        prompt: Pieces,
        tokens: Tensor,
        words: Sequence[str],
        notes: Sequence[str | int] = (),
        draft: str = "",
        promising: Callable[[str], bool] = lambda start: True,
    ) -> str:
        """The LLM's greedy answer, given up once its start is no longer `promising`.

        `draft` only saves time: one pass takes all of it that the LLM agrees with.
        """
        asked = prompt + self.sentence(words)[0] + self.notes(notes)
        ahead = self.answer(draft)[:-1] if draft else []
        said: list[int] = []
        stride = len(ahead)
        while len(said) < _LONGEST_ANSWER and self.end not in said and promising(self._text(said)):
            guess = ahead[:stride]
            last = self.engine.read(self.embed(asked + said + guess, tokens))[-1 - len(guess) :]
            chosen = self.engine.logits(last).cpu().numpy().argmax(1).tolist()
            agreed = next((i for i, token in enumerate(guess) if token != chosen[i]), len(guess))
            said += chosen[: agreed + 1]
            stride = 2 * stride if agreed == len(guess) else _STRIDE
            # The draft goes on after the LLM's own token, if it has that soon.
            soon = ahead[agreed : agreed + 2 * _STRIDE]
            ahead = ahead[agreed + (soon.index(said[-1]) + 1 if said[-1] in soon else 0) :]
        return self._text(said)

    def _text(self, said: list[int]) -> str:
        return str(self.tokenizer.decode(said, skip_special_tokens=True)).strip()


def _side_by_side(taps: Sequence[Tensor]) -> Tensor:
    return torch.cat([nn.functional.layer_norm(x.float(), x.shape[-1:]) for x in taps], dim=1)
