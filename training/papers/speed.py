"""`leo bench training`: LEO's instruction tuning beside a plain loop over the same samples."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sentencepiece
import torch
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

from leo_ros.evaluation.timing import elapsed_ms
from leo_ros.models.leo import sequence
from leo_ros.models.leo.model import Leo
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.speaker import cpu_dtype
from leo_ros.models.tokenizer import Tokenizer
from leo_ros_training import loop
from leo_ros_training.datasets.samples import Samples, SceneSample, scene_object
from leo_ros_training.papers import leo, mixing, overrides, runs
from leo_ros_training.papers.leo_inputs import SIZES, Example, Reader
from leo_ros_training.papers.settings import LeoSettings
from leo_ros_training.stage import Batch, Stage

LLM: dict[str, Any] = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 32000,
}
"""SmolLM2-135M's layers, with Vicuna's number of tokens."""
TASKS = {
    "caption": (37, 14, 0, 22),
    "question": (57, 10, 0, 2),
    "situated question": (26, 10, 25, 2),
    "dialogue": (11, 100, 0, 100),
    "plan": (14, 15, 0, 135),
}
"""Thousands of samples, then mean tokens of the instruction, the situation and the answer.

The samples and the answers are those of LEO's table 1. The others are estimates.
"""
OBJECTS = (15, 60)
_FIXED = (sequence.ROLE, sequence.SITUATED, sequence.OBJECTS_PREFIX, sequence.IMAGE_PREFIX)
_WORDS = [word for word in sequence.ROLE.split() if word.isalpha()]


def benchmark(episodes: int = 1, seed: int = 0) -> dict[str, float]:
    """`episodes` steps of the paper's batch. Weights and samples are random."""
    precision = "bf16" if cpu_dtype() == torch.bfloat16 else "fp32"
    given = [f"optimiser.steps={episodes}", f"optimiser.precision={precision}", "speed.workers=1"]
    settings = overrides.resolve("leo-tune", named=["no-act"], assignments=given)
    assert isinstance(settings, LeoSettings)
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, LEO_CACHE=folder):
        return race(settings, LlamaConfig(**LLM), Path(folder), seed)


def race(settings: LeoSettings, config: LlamaConfig, folder: Path, seed: int) -> dict[str, float]:
    """Both loops run on the trainer, with the same model, samples, batches and precision."""
    torch.manual_seed(seed)
    dtype = torch.bfloat16 if settings.optimiser.precision == "bf16" else torch.float32
    model = leo.build(LlamaForCausalLM(config).to(dtype), SIZES.image_features)
    pointnet, tokenizer = PointNet(SIZES.pointnet).eval(), _tokenizer(folder)
    count = settings.optimiser.steps * settings.optimiser.batch
    sets = {"made up": _samples(count, np.random.default_rng(seed))}

    def timed(name: str, settings: LeoSettings, losses: Any) -> float:
        reader = Reader(settings, tokenizer, pointnet)
        feed = mixing.Feed(sets, settings, reader.prepare)

        def summed(batch: Batch) -> dict[str, Tensor]:
            return {"answer": losses(model, reader, feed(batch)).sum()}

        stage = Stage(name, model, summed, runs.optimiser(settings, feed.steps))
        return elapsed_ms(lambda: loop.run(stage, folder)) / 1000

    ours = partial(leo.losses, per_row=settings.speed.per_row)
    plain = replace(settings, speed=replace(settings.speed, cache_gb=0, group_lengths=False))
    short = replace(settings.optimiser, steps=1, batch=settings.speed.micro_batch)
    timed("warm-up", replace(plain, optimiser=short), plain_losses)
    peer = timed("plain", plain, plain_losses)
    seconds = {
        "training_cold": timed("cold", settings, ours),
        "training": timed("warm", settings, ours),
        "training_unshared": timed("unshared", settings, partial(leo.losses, per_row=1)),
    }
    return {
        **{f"{name}_ratio": peer / taken for name, taken in seconds.items()},
        **{f"{name}_samples_per_s": count / taken for name, taken in seconds.items()},
        "training_peer_samples_per_s": count / peer,
    }


def plain_losses(model: Leo, reader: Reader, examples: list[Example]) -> Tensor:
    """In the authors' layout: a row for each sample, with all 60 slots, padded to the longest."""
    tokens, real = leo.visual_tokens(model, reader, examples, SIZES.scene.max_objects)
    image, objects = map(reader.tokenizer.encode, (sequence.IMAGE_PREFIX, sequence.OBJECTS_PREFIX))
    prompts = [
        sequence.Prompt(x.system, image, None, objects, scene[1:], on[1:], x.instruction)
        for x, scene, on in zip(examples, tokens, real, strict=True)
    ]
    packed = sequence.pack(model.llm_model, prompts, reader.tokenizer.bos)
    return sequence.answer_loss(model.llm_model, *packed, [x.answer for x in examples])


def _tokenizer(folder: Path) -> Tokenizer:
    """Each word of the prompts is one token. The rare characters stand for the actions."""
    lines = [" ".join([*_FIXED, "USER: ASSISTANT:"])] * 50 + [chr(0x4E00 + i) for i in range(540)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=2000,
        hard_vocab_limit=False,
        byte_fallback=True,
        character_coverage=1.0,
        minloglevel=2,
    )
    return Tokenizer(str(folder))


def _samples(count: int, rng: np.random.Generator) -> Samples[SceneSample]:
    """The tasks in exact proportion, each sample in a scan of its own."""

    def said(mean: int) -> str:
        return " ".join(rng.choice(_WORDS, max(round(mean * rng.uniform(0.5, 1.5)), 1)))

    tasks = [name for name, (share, *_) in TASKS.items() for _ in range(share)]
    rows = []
    for place in np.linspace(0, len(tasks) - 1, count, dtype=int):
        _, asked, told, answered = TASKS[name := tasks[place]]
        situated = sequence.SITUATED * (name == "caption" or told > 0)
        objects = tuple(
            scene_object(i, rng.normal(rng.uniform(0, 5, 3), 0.3, (3000, 3)), np.zeros((3000, 3)))
            for i in range(rng.integers(*OBJECTS, endpoint=True))
        )
        situations = (f"{situated} {said(told)}" if told else situated,)
        rows.append((SceneSample("", said(asked), (said(answered),), objects, situations),))
    return Samples(lambda sample: sample, rows)
