"""The LLM that both papers train: loading it, and its loss on text with visual tokens inside."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import LlamaConfig

from leo_ros.models import checkpoints, llm
from leo_ros_training.papers.settings import Settings
from leo_ros_training.stage import recompute

SHOWN = -1
"""Stands among token ids for one visual token."""


def load(source: str, config: LlamaConfig, settings: Settings, trained: bool = False) -> Any:
    """On the CPU. Weights that stay frozen are held in the stage's precision, others in fp32."""
    halved = settings.optimiser.precision == "bf16" and not trained
    place = llm.Placement(torch.device("cpu"), torch.bfloat16 if halved else torch.float32, 32)
    model = llm.load(config, checkpoints.read_folder(source), place, source)
    if config.tie_word_embeddings:
        model.lm_head.weight = nn.Parameter(model.lm_head.weight.clone())
        config.tie_word_embeddings = False
    if settings.speed.checkpointing:
        recompute(model.model.layers)
    return model.requires_grad_(trained).train()


@dataclass
class Text:
    ids: list[int] = field(default_factory=list)
    taught: list[bool] = field(default_factory=list)

    def add(self, ids: Sequence[int], taught: bool = False) -> Text:
        self.ids += ids
        self.taught += [taught] * len(ids)
        return self


class _Row:
    """Texts as a tree: words with which several begin are in it once."""

    def __init__(self, texts: Sequence[Text]) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []
        known: dict[tuple[int, int], int] = {}
        for text in texts:
            path = [-1]
            for position, id in enumerate(text.ids[:-1]):
                if id == SHOWN or (path[-1], id) not in known:
                    known[path[-1], id] = len(self.ids)
                    self.ids.append(id)
                    self.positions.append(position)
                path.append(known[path[-1], id])
            self.paths.append(path[1:])

    def allowed(self, width: int) -> np.ndarray:
        """Each token sees those before it in its own text."""
        allowed = np.eye(width, dtype=bool)
        for path in self.paths:
            allowed[np.ix_(path, path)] = True
        return np.tril(allowed)


def losses(model: Any, texts: Sequence[Text], shown: Tensor, per_row: int = 1) -> Tensor:
    """(B,): each text's mean cross-entropy over its taught tokens, as if it ran alone.

    `shown` is (N, width): the visual tokens of all texts, in order. `per_row` texts share a row.
    """
    rows = [_Row(texts[i : i + per_row]) for i in range(0, len(texts), per_row)]
    width, device = max(len(row.ids) for row in rows), shown.device

    def padded(lists: list[list[int]]) -> Tensor:
        return torch.tensor([x + [0] * (width - len(x)) for x in lists], device=device)

    ids = padded([row.ids for row in rows])
    embeds = model.get_input_embeddings()(ids.clamp(min=0))
    embeds = embeds.masked_scatter((ids == SHOWN)[..., None], shown.to(embeds.dtype))
    tree = {}
    # A row of one text needs no mask, and so keeps the fastest attention.
    if per_row > 1:
        allowed = torch.from_numpy(np.stack([row.allowed(width) for row in rows]))
        tree["attention_mask"] = allowed[:, None].to(device)
        tree["position_ids"] = padded([row.positions for row in rows])
    states = model.get_decoder()(inputs_embeds=embeds, use_cache=False, **tree).last_hidden_state

    places, targets = [], []
    paths = ((number, path) for number, row in enumerate(rows) for path in row.paths)
    for text, (number, path) in zip(texts, paths, strict=True):
        taught = np.flatnonzero(text.taught)
        places += [number * width + path[i - 1] for i in taught]
        targets += [text.ids[i] for i in taught]
    logits = model.get_output_embeddings()(states.flatten(0, 1)[places])
    each = F.cross_entropy(logits.float(), torch.tensor(targets, device=device), reduction="none")
    return torch.stack([own.mean() for own in each.split([sum(x.taught) for x in texts])])
