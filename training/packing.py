"""Packs many samples behind one scene prompt, and gives their losses.

Each sample attends to the prompt and to itself, at the positions it would have alone, so the scene
is paid for once.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from leo_ros.models.leo import inputs
from leo_ros.models.leo.nano import Context, Nano
from leo_ros.models.leo.nano_inputs import ObjectInputs
from leo_ros.models.leo.query import CHOICES, TAGS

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

    owner = torch.tensor(owners)
    visible = ((owner[:, None] == owner) | (owner == 0)).tril()
    dtype = model.decoder.embed_tokens.weight.dtype
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        features, last = model.run(
            pieces,
            scene.tokens,
            speak=bool(answers),
            attention_mask=torch.where(visible, 0, -1e9).to(dtype)[None, None],
            position_ids=torch.tensor([positions]),
            use_cache=False,
        )
        rows = [start + i for start, answer in answers for i in range(len(answer))]
        answer_logits = model.logits(last[rows])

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
