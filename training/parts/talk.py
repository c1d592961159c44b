"""The language stages: projector alignment, instruction tuning, and the reader."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import numpy as np
import torch
from torch import Tensor

from leo_ros.models.shapellm import boxes, inputs
from leo_ros.models.shapellm.nano import request
from leo_ros.models.shapellm.nano.model import BOXING, NAMING, ShapeNano
from leo_ros.models.speaker import Pieces
from leo_ros.perception.parts import LABELS
from leo_ros.perception.vocabulary import plural, words
from leo_ros.skills import part_facts, referring

from .. import packing, wording
from ..samples import Sampler
from ..wording import Sentence
from . import shapes

_PART_WORDS = {"open", "close", "shut", *LABELS.values(), *map(plural, LABELS.values())}
"""A sentence of the scene model's grammar that has none of these is not about parts."""
Turn = tuple[Sequence[str], Sequence[str], str]
"""The words of a question, the notes, and the answer."""


def sentence(rule: str, sampler: Sampler, rng: Random) -> Sentence:
    def fill(slot: str, _: str) -> str:
        return rng.choice(sampler.colors if "color" in slot else sampler.any_words)

    drawn = wording.draw(rule, fill, rng)
    choices = {
        name: drawn.choices.get(name, options[0]).replace("_", " ")
        for name, options in request.CHOICES.items()
    }
    return Sentence(drawn.words, drawn.tags, choices)


def read(model: ShapeNano, sampler: Sampler, rng: Random) -> dict[str, Tensor]:
    """The layers under the reader are frozen, so only the head learns."""

    def draw() -> Sentence:
        if rng.random() < 0.82:
            return wording.roughen(sentence("parts", sampler, rng), rng)
        said = sampler.pointing(rng).sentence
        if said.choices["intent"] in ("describe", "scene") or _PART_WORDS.intersection(said.words):
            return draw()
        choices = {name: options[0] for name, options in request.CHOICES.items()}
        return Sentence(said.words, ["none"] * len(said.words), choices)

    (prompt, tokens), taken, ends = model.unseeing(), [draw() for _ in range(24)], []
    row = packing.Row(prompt)
    for said in taken:
        pieces, own = model.sentence(said.words)
        start = row.add(pieces)
        ends.append([start + end for end in own])
    with torch.no_grad():
        states, _ = row.run(model, tokens, speak=False)
    return packing.pointer_losses(model.reader, [states[own] for own in ends], taken)


def align(model: ShapeNano, count: int, rng: Random) -> dict[str, Tensor]:
    shape = shapes.shape(rng.randrange(count))
    cloud = shapes.seen(shape, model.config.recon, rng)
    return {"caption": _loss(model, cloud, [(words(NAMING), (), shape.name)])}


def tune(model: ShapeNano, sampler: Sampler, count: int, rng: Random) -> dict[str, Tensor]:
    """Questions about one object, answered from its true parts."""
    shape = shapes.shape(rng.randrange(count))
    thing = shape.thing
    turns: list[Turn] = [(words(NAMING), (), shape.name)]
    parts = list(thing.parts)
    for index, parent in enumerate(thing.parents):
        parts[index] = replace(parts[index], parent=parts[parent] if parent >= 0 else None)
    boxing = bool(parts) and rng.random() < 0.5
    rows = np.random.default_rng(rng.getrandbits(63)).permutation(len(shape.points))
    cloud = inputs.prepare(shape.points[rows], shape.colors[rows], model.config.recon)
    wanted = 2 if boxing else 3
    for _ in range(200):
        said = sentence("p_sentence", sampler, rng)
        asked = request.assemble(said.words, said.tags, said.choices)
        if boxing and asked.intent == "where":
            if found := referring.select(asked, parts, np.eye(4)):
                corners = cloud.from_input(found[0].corners)
                turns.append((said.words, (BOXING,), boxes.write(corners[None])))
        elif not boxing and asked.intent in ("how", "describe"):
            facts = part_facts.gather(asked, parts, np.eye(4), shape.name)
            turns += [(said.words, facts.notes, facts.statement)] * bool(facts.notes)
        if len(turns) == wanted:
            break
    return {"box" if boxing else "answer": _loss(model, cloud, turns)}


def _loss(model: ShapeNano, cloud: inputs.Cloud, turns: Sequence[Turn]) -> Tensor:
    with torch.no_grad():
        features = model.recon(*shapes.grouped([cloud], model.config.recon))
    prompt, tokens = model.see(*features)
    row, answers = packing.Row(prompt), []
    for said, notes, text in turns:
        asking: Pieces = model.sentence(said)[0] + model.notes(notes)
        answer = model.answer(text)
        answers.append((row.add(asking + answer[:-1]) + len(asking) - 1, answer))
    return packing.answer_loss(model, row.run(model, tokens, speak=True)[1], answers)
