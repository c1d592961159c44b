"""ShapeLLM's alignment, and its instruction tuning in full or with LoRA."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from leo_ros.errors import InputError
from leo_ros.models import checkpoints, llm
from leo_ros.models.checkpoints import Weights
from leo_ros.models.leo import adapters
from leo_ros.models.leo.config import LoraConfig
from leo_ros.models.leo.model import with_lora
from leo_ros.models.shapellm import inputs, loading
from leo_ros.models.shapellm.encoder import read_recon
from leo_ros.models.shapellm.projector import Projector
from leo_ros.models.shapellm.released import ANSWER_ROOM, OPENING
from leo_ros.models.sources import member
from leo_ros.models.tokenizer import Tokenizer
from leo_ros_training import loop
from leo_ros_training.datasets import generated
from leo_ros_training.datasets.samples import ObjectSample
from leo_ros_training.papers import features, language, mixing, recon, runs
from leo_ros_training.papers.language import SHOWN, Text
from leo_ros_training.papers.settings import PARTS, ShapeSettings, ShapeTuning
from leo_ros_training.stage import Batch, Optimiser

FILE, PREFIX = "projector.safetensors", "projector."
_FLAGS = {"position": "with_ape", "local": "with_local", "global": "with_global"}
Example = tuple[Text, tuple[bytes, np.ndarray]]


class Lesson:
    """The model, with its frozen encoder kept apart, and how it learns from a sample."""

    def __init__(self, settings: ShapeSettings, encoder: str, chats: bool) -> None:
        self.settings, self._chats = settings, chats
        self.encoder, self.tokenizer = read_recon(encoder), Tokenizer(settings.llm)
        self.config, sizes = llm.read_config(settings.llm, "llama"), self.encoder.config
        self.stated = {
            "model_type": "llava",
            "mm_projector_type": "mlp2x_gelu",
            "mm_hidden_size": sizes.width,
            "prompt_token_num": settings.prompts,
            "sample_points_num": sizes.points,
            **{flag: name in settings.features for name, flag in _FLAGS.items()},
        }
        self.config.update({k: x for k, x in self.stated.items() if k != "model_type"})
        torch.manual_seed(settings.optimiser.seed)
        self.projector = Projector(loading.projector_config(self.config, settings.llm))
        self._counts = sizes.groups, sizes.groups, sizes.image_queries + sizes.text_queries
        used = self.projector.config.used
        for name, parameter in self.projector.named_parameters():  # proj1.0.weight, prompt1...
            parameter.requires_grad_(used[int(name.partition(".")[0][-1]) - 1])
        self._shown = sum(
            n + settings.prompts for n, on in zip(self._counts, used, strict=True) if on
        )
        self._context: int = self.config.max_position_embeddings
        if self._shown + 2 * ANSWER_ROOM > self._context:
            raise InputError(f"{self._shown} point tokens leave no room in {self._context}.")
        limit = settings.speed.cache_gb
        self._cache = features.Cache("recon", self.encoder, limit, self._encode, np.float16)

    def prepare(self, sample: ObjectSample, _: np.random.Generator) -> Example:
        """The points are drawn as at inference."""
        encode, points = self.tokenizer.encode, [SHOWN] * self._shown
        text = Text().add([self.tokenizer.bos])
        if not self._chats:
            text.add(points).add(encode(f"{sample.turns[0][1]}\n"), taught=True)
        else:
            text.add(encode(OPENING) + points)
            for turn, (asked, answer) in enumerate(sample.turns):
                opening = "USER: " if turn else "\n"
                text.add(encode(f"{opening}{asked} ASSISTANT:"))
                text.add([*encode(answer), self.tokenizer.eos], taught=True)
        text = Text(text.ids[: self._context], text.taught[: self._context])
        if not any(text.taught):
            raise InputError(f"The question about {sample.id} leaves no room for its answer.")
        rows = inputs.prepare(sample.points, sample.colors, self.encoder.config).rows
        return text, (features.key(rows), rows)

    def fit(
        self, run: runs.Run, feed: mixing.Feed[Example], model: Any, **more: Any
    ) -> tuple[Weights, Optimiser]:
        """As `Run.fit`, with the whole projector among the tensors."""

        def losses(batch: Batch) -> dict[str, Tensor]:
            texts, clouds = zip(*feed(batch), strict=True)
            found = torch.from_numpy(np.stack(self._cache(clouds))).to(self._device)
            seen = found.float().unflatten(1, (sum(self._counts), -1)).split(self._counts, 1)
            shown, per_row = self.projector(*seen).flatten(0, 1), self.settings.speed.per_row
            return {"answer": language.losses(model, texts, shown, per_row).sum()}

        start = self.projector.state_dict(prefix=PREFIX)
        module = nn.ModuleDict({"projector": self.projector, "llm_model": model})
        trained, schedule = run.fit(module, losses, feed, **more)
        if loop.is_main():
            recon.save(self.encoder.config, self.encoder.cpu().state_dict(), run.out)
        return start | trained, schedule

    @property
    def _device(self) -> torch.device:
        return next(self.projector.parameters()).device

    def _encode(self, clouds: list[np.ndarray]) -> np.ndarray:
        grouped = (inputs.group(rows[None], self.encoder.config) for rows in clouds)
        arrays = map(np.concatenate, zip(*grouped, strict=True))
        return torch.cat(features.run(self.encoder, self._device, *arrays)[:3], 1).cpu().numpy()


def align(run: runs.Run, settings: ShapeSettings) -> None:
    source, sets = run.previous(recon.FILE), mixing.read(settings, run.data)
    lesson = Lesson(settings, source, chats=False)
    feed = mixing.Feed(sets, settings, lesson.prepare)
    trained, schedule = lesson.fit(run, feed, language.load(settings.llm, lesson.config, settings))
    if loop.is_main():
        runs.save(run.out / FILE, trained)
        run.describe(feed, schedule, None)


def tune(run: runs.Run, settings: ShapeTuning) -> None:
    source, sets = run.previous(FILE), mixing.read(settings, run.data)
    lesson = Lesson(settings, str(Path(source).with_name(recon.FILE)), chats=True)
    weights = checkpoints.read(source)
    if not settings.prompts:
        weights = checkpoints.split(weights, f"{PREFIX}prompt")[1]
    checkpoints.check(checkpoints.shapes(lesson.projector, PREFIX), weights, source)
    lesson.projector.load_state_dict({k.removeprefix(PREFIX): x for k, x in weights.items()})
    model = language.load(settings.llm, lesson.config, settings, trained=not settings.lora)
    more = {}
    if lora := settings.lora:
        model = with_lora(model, LoraConfig(lora.rank, lora.alpha), lora.dropout).train()
        more["scaled"] = ((PREFIX, lora.projector_rate),)
    feed = mixing.Feed(sets, settings, lesson.prepare)
    trained, schedule = lesson.fit(run, feed, model, **more)
    if loop.is_main():
        _write_folder(run.out, settings, trained, lesson.stated)
        written = (generated.read_run(folder)[0]["task"] for folder in settings.folders)
        grounds = settings.mix.keys() & {*PARTS} or "part-questions" in written
        tasks = ["answer", *["ground"] * bool(grounds)]
        spec = {"checkpoint": ".", "encoder": recon.FILE, "tasks": tasks}
        run.describe(feed, schedule, {"object_model": spec})


def _write_folder(
    out: Path, settings: ShapeTuning, trained: Weights, stated: dict[str, Any]
) -> None:
    """In the authors' layout, with any LoRA merged."""
    projector, rest = checkpoints.split(trained, PREFIX)
    weights = {loading.PROJECTOR + k.removeprefix(PREFIX): x for k, x in projector.items()}
    config = checkpoints.read_json(member(settings.llm, "config.json")) | stated
    dtype = torch.float16 if settings.optimiser.precision == "bf16" else torch.float32
    if settings.lora:
        lora = LoraConfig(settings.lora.rank, settings.lora.alpha)
        for key, x in checkpoints.read_folder(settings.llm).items():
            delta = adapters.update(rest, lora, x.device, key)
            weights[key] = (x if delta is None else x + delta).to(dtype, copy=True)
    else:
        weights |= {key.removeprefix(adapters.PREFIX): x.to(dtype) for key, x in rest.items()}
        config["tie_word_embeddings"] = False
    runs.save(out / "model.safetensors", weights)
    (out / "config.json").write_text(json.dumps(config, indent=1))
    shutil.copyfile(member(settings.llm, "tokenizer.model"), out / "tokenizer.model")
