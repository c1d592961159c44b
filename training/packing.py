"""Packs many samples behind one scene prompt, and gives their losses.

Each sample attends to the prompt and to itself, at the positions it would have alone, so the scene
is paid for once.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from leo_ros.models.leo import inputs, token_head
from leo_ros.models.leo.nano import Context, Nano, Pieces
from leo_ros.models.leo.nano_inputs import ObjectInputs, table_places
from leo_ros.models.leo.query import CHOICES, TAGS
from leo_ros.models.recognition import Recogniser

from .episodes import Decision
from .samples import Sample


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
    pieces = list(scene.prompt)
    prompt = len(pieces)
    owners, positions = [0] * prompt, list(range(prompt))
    taken, word_ends, answers = [], [], []
    for sample in samples:
        own, ends = model.sentence(sample.sentence.words)
        word_ends.append([len(pieces) + end for end in ends])
        if sample.facts:
            own += model.notes(sample.facts.notes)
            answer = model.answer(sample.facts.statement)
            answers.append((len(pieces) + len(own) - 1, answer))
            own += answer[:-1]
        taken.append(sample.sentence)
        owners += [len(taken)] * len(own)
        positions += range(prompt, prompt + len(own))
        pieces += own
        if len(pieces) >= length:
            break

    features, last = _run(model, pieces, scene.tokens, owners, positions, speak=bool(answers))
    rows = [start + i for start, answer in answers for i in range(len(answer))]
    answer_logits = model.logits(last[rows].to(model.decoder.embed_tokens.weight))

    tag_logits, choice_logits = model.pointer([features[ends] for ends in word_ends])
    tags = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor([TAGS.index(tag) for tag in s.tags]) for s in taken], True, -100
    )
    result = {"words": cross_entropy(tag_logits.mT, tags, reduction="sum") / (3 * len(taken))}
    result["choices"] = torch.stack(
        [
            cross_entropy(logits, torch.tensor([options.index(s.choices[name]) for s in taken]))
            * (0.3 if "quantity" in name else 1)
            for (name, options), logits in zip(CHOICES.items(), choice_logits, strict=True)
        ]
    ).sum()
    if answers:
        targets = torch.tensor([token for _, answer in answers for token in answer])
        each = cross_entropy(answer_logits, targets, reduction="none")
        # A mean by sample would starve long answers, and a mean by token short ones.
        parts = each.split([len(answer) for _, answer in answers])
        result["answer"] = torch.stack([part.sum() / len(part) ** 0.5 for part in parts]).mean()
    return result


def action_loss(
    model: Nano, recogniser: Recogniser, decisions: Iterator[Decision], length: int
) -> Tensor:
    """Takes decisions until the row holds `length` tokens. Each brings a scene of its own."""
    pieces: Pieces = []
    tables: list[Tensor] = []
    positions: list[int] = []
    owners, samples, targets = [], [], []
    for decision in decisions:
        graph, ids = decision.graph, token_head.spell(decision.step)
        with torch.no_grad():
            objects = ObjectInputs.of(graph, recogniser, model.config.pointnet.points)
            scene = encode_scene(model, objects)
        scene, waves = model.acting(
            scene, table_places(graph), decision.words, decision.past, decision.notes
        )
        own = scene.prompt + model.actions(ids[:-1], scene.tokens)
        earlier = sum(map(len, tables))
        pieces += [piece - earlier if piece < 0 else piece for piece in own]
        tables.append(scene.tokens)
        owners += [len(tables)] * len(own)
        positions += range(len(own))
        samples.append((slice(len(pieces) - len(own), len(pieces)), waves))
        targets += ids
        if len(pieces) >= length:
            break
    features, _ = _run(model, pieces, torch.cat(tables), owners, positions, speak=False)
    logits = torch.cat([model.token_head(features[rows], waves) for rows, waves in samples])
    return cross_entropy(logits, torch.tensor(targets))


def _run(
    model: Nano,
    pieces: Pieces,
    tokens: Tensor,
    owners: list[int],
    positions: list[int],
    speak: bool,
) -> tuple[Tensor, Tensor]:
    """A piece attends to earlier ones of its owner, and of owner 0."""
    owner = torch.tensor(owners)
    visible = ((owner[:, None] == owner) | (owner == 0)).tril()
    dtype = model.decoder.embed_tokens.weight.dtype
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        return model.run(
            pieces,
            tokens,
            speak,
            attention_mask=torch.where(visible, 0, -1e9).to(dtype)[None, None],
            position_ids=torch.tensor([positions]),
            use_cache=False,
        )
