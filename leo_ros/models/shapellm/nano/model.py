"""The small ShapeLLM's language side: ReCon++, the projector, the LLM, and the reader on it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from leo_ros.models import packs
from leo_ros.models.leo.model import with_lora
from leo_ros.models.leo.pointer import PointerHead
from leo_ros.models.shapellm.nano import request
from leo_ros.models.shapellm.nano.config import LANGUAGE_FILE, LanguageConfig
from leo_ros.models.shapellm.projector import Projector
from leo_ros.models.shapellm.recon import Recon
from leo_ros.models.speaker import Pieces, Speaker, cpu_dtype

NAMING, BOXING = "What is this?", "box"
"""The question that captions answer, and the note after which a box is written as text."""


class ShapeNano(Speaker):
    def __init__(self, config: LanguageConfig, llm: Any, tokenizer: Any) -> None:
        super().__init__()
        self.config = config
        self.recon, self.projector = Recon(config.recon), Projector(config.projector)
        self.llm_model = with_lora(llm, config.lora) if config.lora else llm.requires_grad_(False)
        features = llm.config.hidden_size * len(config.taps)
        self.reader = PointerHead(
            features, config.reader_width, config.reader_layers, request.CHOICES, request.TAGS
        )
        self.listen(tokenizer, config.taps)

    def see(self, *features: Tensor) -> tuple[Pieces, Tensor]:
        """The start of a prompt and its point tokens, from ReCon++'s features of one cloud."""
        # Its outputs start several times the size of the LLM's own embeddings.
        tokens = 0.2 * self.projector(*features[:3])[0]
        return [*range(-1, -1 - len(tokens), -1), *self._encode("\nUSER:")], tokens

    def unseeing(self) -> tuple[Pieces, Tensor]:
        """The same with no cloud. The reader needs none, so a sentence is read only once."""
        table = self.decoder.embed_tokens.weight
        return self._encode("USER:"), table[:1]

    def save(self, folder: Path) -> None:
        packs.write(folder / LANGUAGE_FILE, self.own_tensors(), self.config)

    @classmethod
    def load(cls, folder: Path) -> ShapeNano:
        config, weights = packs.read(folder / LANGUAGE_FILE, LanguageConfig)
        base = packs.base_model(config, cpu_dtype())
        with packs.building(weights, folder / LANGUAGE_FILE):
            model = cls(replace(config, lora=None), *base)
        return packs.fill(model, weights, config.lora, folder / LANGUAGE_FILE)
