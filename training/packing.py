"""Packs many samples behind one scene prompt, and gives their losses.

Each sample attends to the prompt and to itself, at the positions it would have alone, so the scene
is paid for once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from leo_ros.models.leo import inputs, token_head
from leo_ros.models.leo.actions import DRIVING
from leo_ros.models.leo.nano import Context, Nano
from leo_ros.models.leo.nano_inputs import ObjectInputs, table_places
from leo_ros.models.leo.pointer import PointerHead
from leo_ros.models.recognition import Recogniser
from leo_ros.models.speaker import Pieces, Speaker
from leo_ros.perception.graph import SceneGraph

from .drives import Turn
from .episodes import Decision
from .samples import Sample
from .wording import Sentence

T = TypeVar("T")


class Row:
    """Pieces that each attend to the shared prompt, and to the earlier ones of their own sample."""

    def __init__(self, prompt: Pieces) -> None:
        self.pieces, self._prompt = list(prompt), len(prompt)
        self._owners, self._positions = [0] * len(prompt), list(range(len(prompt)))

    def add(self, own: Pieces) -> int:
        """Returns where the sample starts."""
        start = len(self.pieces)
        self.pieces += own
        self._owners += [start + 1] * len(own)
        self._positions += range(self._prompt, self._prompt + len(own))
        return start

    def run(self, model: Speaker, tokens: Tensor, speak: bool) -> tuple[Tensor, Tensor]:
        owner = torch.tensor(self._owners)
        visible = ((owner[:, None] == owner) | (owner == 0)).tril()
        dtype = model.decoder.embed_tokens.weight.dtype
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            return model.run(
                self.pieces,
                tokens,
                speak,
                attention_mask=torch.where(visible, 0, -1e9).to(dtype)[None, None],
                position_ids=torch.tensor([self._positions]),
                use_cache=False,
            )


def encode_scene(model: Nano, objects: ObjectInputs) -> Context:
    config = model.config.pointnet
    shapes = torch.zeros(0, config.width)
    if len(objects.clouds):
        with torch.no_grad():
            shapes = model.pointnet(*map(torch.from_numpy, inputs.group(objects.clouds, config)))
    arguments = map(torch.from_numpy, objects.scene_arguments(shapes.numpy()))
    return model.see(objects, shapes, model.pcd_encoder(*arguments)[0])


def losses(
    model: Nano, scene: Context, samples: Iterator[Sample], length: int
) -> dict[str, Tensor]:
    """Takes samples until the row holds `length` tokens."""
    row = Row(scene.prompt)
    taken, word_ends, answers = [], [], []
    for sample in samples:
        own, ends = model.sentence(sample.sentence.words)
        word_ends.append([len(row.pieces) + end for end in ends])
        if sample.facts:
            own += model.notes(sample.facts.notes)
            answer = model.answer(sample.facts.statement)
            answers.append((len(row.pieces) + len(own) - 1, answer))
            own += answer[:-1]
        taken.append(sample.sentence)
        row.add(own)
        if len(row.pieces) >= length:
            break

    features, last = row.run(model, scene.tokens, speak=bool(answers))
    result = pointer_losses(model.pointer, [features[ends] for ends in word_ends], taken)
    if answers:
        result["answer"] = answer_loss(model, last, answers)
    return result


def pointer_losses(
    head: PointerHead, states: Sequence[Tensor], taken: Sequence[Sentence]
) -> dict[str, Tensor]:
    tag_logits, choice_logits = head(states)
    tags = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor([head.tags.index(tag) for tag in s.tags]) for s in taken], True, -100
    )
    result = {"words": cross_entropy(tag_logits.mT, tags, reduction="sum") / (3 * len(taken))}
    result["choices"] = torch.stack(
        [
            cross_entropy(logits, torch.tensor([options.index(s.choices[name]) for s in taken]))
            * (0.3 if "quantity" in name else 1)
            for (name, options), logits in zip(head.choices.items(), choice_logits, strict=True)
        ]
    ).sum()
    return result


def answer_loss(model: Speaker, last: Tensor, answers: Sequence[tuple[int, Pieces]]) -> Tensor:
    """Each answer comes with the row of `last` that predicts its first token."""
    rows = [start + i for start, answer in answers for i in range(len(answer))]
    logits = model.logits(last[rows].to(model.decoder.embed_tokens.weight))
    targets = torch.tensor([token for _, answer in answers for token in answer])
    each = cross_entropy(logits, targets, reduction="none")
    # A mean by sample would starve long answers, and a mean by token short ones.
    parts = each.split([len(answer) for _, answer in answers])
    return torch.stack([part.sum() / len(part) ** 0.5 for part in parts]).mean()


def action_loss(
    model: Nano, recogniser: Recogniser, decisions: Iterator[Decision], length: int
) -> Tensor:
    def prompts() -> Iterator[tuple[Context, tuple[Tensor, list[int]]]]:
        for x in decisions:
            scene, ids = _frozen(model, x.graph, recogniser), token_head.spell(x.step)
            scene, waves = model.acting(scene, table_places(x.graph), x.words, x.past, x.notes)
            prompt = scene.prompt + model.actions(ids[:-1], scene.tokens)
            yield replace(scene, prompt=prompt), (waves, ids)

    results = _side_by_side(model, prompts(), length)
    logits = torch.cat([model.token_head(states, waves) for states, (waves, _) in results])
    return cross_entropy(logits, torch.tensor([id for _, (_, ids) in results for id in ids]))


def move_loss(model: Nano, recogniser: Recogniser, turns: Iterator[Turn], length: int) -> Tensor:
    def prompts() -> Iterator[tuple[Context, int]]:
        for x in turns:
            scene = _frozen(model, x.graph, recogniser)
            yield model.driving(scene, x.graph, x.words, x.target, x.past), DRIVING.index(x.move)

    results = _side_by_side(model, prompts(), length)
    logits = torch.stack([model.move_head(states) for states, _ in results])
    return cross_entropy(logits, torch.tensor([move for _, move in results]))


@torch.no_grad()
def _frozen(model: Nano, graph: SceneGraph, recogniser: Recogniser) -> Context:
    return encode_scene(model, ObjectInputs.of(graph, recogniser, model.config.pointnet.points))


def _side_by_side(
    model: Nano, prompts: Iterator[tuple[Context, T]], length: int
) -> list[tuple[Tensor, T]]:
    """Takes prompts, each on a scene of its own, until the row is full. Gives each its states."""
    tables: list[Tensor] = []
    row, taken = Row([]), []
    for context, label in prompts:
        earlier, own = sum(map(len, tables)), context.prompt
        start = row.add([piece - earlier if piece < 0 else piece for piece in own])
        taken.append((slice(start, start + len(own)), label))
        tables.append(context.tokens)
        if len(row.pieces) >= length:
            break
    features, _ = row.run(model, torch.cat(tables), speak=False)
    return [(features[rows], label) for rows, label in taken]
