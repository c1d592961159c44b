"""ReCon++ fine-tuned as a classifier: on a whole dataset, or on each fold of the few-shot test."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from leo_ros.errors import InputError
from leo_ros.models import checkpoints, packs
from leo_ros.models.shapellm.encoder import read_recon
from leo_ros.models.shapellm.recon import Recon, chained
from leo_ros_training import loop
from leo_ros_training.datasets import shapes
from leo_ros_training.datasets.files import read_json
from leo_ros_training.datasets.samples import ObjectSample
from leo_ros_training.metrics.published import few_shot_figures
from leo_ros_training.papers import clouds, mixing, recon
from leo_ros_training.papers.runs import CHECKPOINTS, Run, write
from leo_ros_training.papers.settings import Classification, FewShot
from leo_ros_training.stage import Batch, Optimiser, only

HEAD, SCORES = "head.safetensors", "scores.json"
HIDDEN = 256
SETTLING = 16
"""Micro-batches."""


@dataclass(frozen=True)
class Classes:
    dataset: str
    count: int


class Head(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.query, self.mlp = nn.Parameter(torch.zeros(1, 1, width)), nn.Sequential()
        for size in (4 * width, HIDDEN):
            layers = nn.Linear(size, HIDDEN), nn.BatchNorm1d(HIDDEN), nn.ReLU(), nn.Dropout(0.5)
            self.mlp.extend(layers)
        self.mlp.append(nn.Linear(HIDDEN, classes))


class Classifier(nn.Module):
    """It reads a query of its own, and the maxima of the image, text and patch features."""

    def __init__(self, encoder: Recon, classes: Classes) -> None:
        super().__init__()
        self.encoder, self.classes = encoder, classes
        self.head = Head(encoder.config.width, classes.count)

    def forward(self, patches: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """The classes' logits, and the patches' features."""
        model, config = self.encoder.model, self.encoder.config
        queries = torch.cat([self.head.query, model.global_query], 1).expand(len(patches), -1, -1)
        local, queries = model.encoder(model.embed(patches), model.pos_embed(centres), queries)
        kinds = *queries.split([1, config.image_queries, config.text_queries], 1), local
        return self.head.mlp(torch.cat([x.amax(1) for x in kinds], -1)), local

    @classmethod
    def load(cls, encoder: str) -> Classifier:
        """From the encoder's file and the head beside it."""
        if not (path := Path(encoder).with_name(HEAD)).is_file():
            raise InputError(f"{encoder} is no classifier: `leo train recon-classify` makes one.")
        classes, weights = packs.read(path, Classes)
        model = cls(read_recon(encoder), classes)
        checkpoints.fill(model.head, weights, str(path))
        return model

    @torch.no_grad()
    def settle(self, batches: Iterable[list[tuple[np.ndarray, ...]]]) -> None:
        """Takes BatchNorm's statistics anew. Running means lag so far that a short run is wrong."""
        for norm in (x for x in self.eval().modules() if isinstance(x, nn.BatchNorm1d)):
            norm.train().reset_running_stats()
            norm.momentum = None
        for batch in batches:
            self(*clouds.stacked(batch, self))

    @torch.inference_mode()
    def accuracy(self, samples: shapes.Objects) -> float:
        config, hits = self.eval().encoder.config, []
        for sample in tqdm(samples, "classifying", leave=False, disable=None):
            seen = clouds.grouped(clouds.drawn(sample, config, None), config)
            hits.append(int(self(*clouds.stacked([seen], self))[0].argmax()) == sample.label)
        return float(np.mean(hits))


def train(run: Run, settings: Classification) -> None:
    source, ((name, samples),) = run.previous(recon.FILE), mixing.read(settings, run.data).items()
    classes = Classes(name, 40 if name == "modelnet40" else len(shapes.SCANNED))
    model, feed, schedule = _tuned(run, settings, source, samples, classes)
    if loop.is_main():
        recon.save(model.encoder.config, model.cpu().encoder.state_dict(), run.out)
        packs.write(run.out / HEAD, model.head.state_dict(), classes, half=False)
        run.describe(feed, schedule, {"point_encoder": recon.FILE})


def few_shot(run: Run, settings: FewShot) -> dict[str, float]:
    """Keeps each fold's score, and none of the weights."""
    source, root = run.previous(recon.FILE), mixing.required(run.data)
    ((name, share),) = settings.mix.items()
    folds = {
        case: [shapes.few_shot(root, split, *case).complete() for split in ("train", "test")]
        for case in product(settings.ways, settings.shots, range(settings.folds))
    }
    path, scores = run.out / SCORES, dict[tuple[int, int], list[float]]()
    done = read_json(path) if path.exists() else {}
    for (ways, shots, fold), (known, unknown) in folds.items():
        stage = f"{ways}-way-{shots}-shot-{fold}"
        if stage not in done:
            known = mixing.portion(known, share, settings.optimiser.seed)
            model = _tuned(run, settings, source, known, Classes(name, ways), stage)[0]
            done[stage] = model.accuracy(unknown)
            PartialState().wait_for_everyone()
            if loop.is_main():
                write(path, json.dumps(done, indent=1))
                (run.out / CHECKPOINTS / f"{stage}.pt").unlink()
        scores.setdefault((ways, shots), []).append(done[stage])
    return few_shot_figures(scores)


def _tuned(
    run: Run,
    settings: Classification,
    source: str,
    samples: shapes.Objects,
    classes: Classes,
    stage: str = "",
) -> tuple[Classifier, mixing.Feed[Any], Optimiser]:
    """The classifier comes back whole, also from a sharded run."""
    model = Classifier(recon.restored(source, settings, stop_gradient=False), classes)
    encoder, config = model.encoder, model.encoder.config
    rebuilds = config.causal and settings.rebuild > 0
    only(model, model.head, *recon.local_parts(encoder), encoder.model.encoder.ln_f1)
    recon.train_queries(encoder)
    if rebuilds:
        recon.train_decoder(encoder)

    def prepare(sample: ObjectSample, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        if not 0 <= sample.label < classes.count:
            raise InputError(f"Sample {sample.id} has class {sample.label} of {classes.count}.")
        rows = clouds.drawn(sample, config, rng, even=not classes.dataset.startswith("scan"))
        rows = clouds.augmented(rows, settings.augment, rng)
        return *clouds.grouped(rows, config), np.array(sample.label)

    def losses(batch: Batch) -> dict[str, Tensor]:
        patches, centres, labels = clouds.stacked(feed(batch), model)
        logits, local = model(patches, centres)
        found = {"class": F.cross_entropy(logits.float(), labels, reduction="sum")}
        if rebuilds:
            allowed = chained(labels.new_zeros(config.groups, dtype=torch.bool))
            rebuilt = recon.next_patch_loss(encoder, local, patches, centres, allowed)
            found["rebuilt"] = settings.rebuild * rebuilt
        return found

    feed, start = mixing.Feed({classes.dataset: samples}, settings, prepare), model.state_dict()
    trained, schedule = run.fit(model, losses, feed, stage)
    with torch.device("meta"):
        whole = Classifier(Recon(config), classes)
    checkpoints.fill(whole, start | trained, str(run.out)).to(PartialState().device)
    rng = np.random.default_rng(settings.optimiser.seed)
    order = np.resize(rng.permutation(len(samples)), (SETTLING, schedule.micro_batch))
    whole.settle([prepare(samples[i], rng)[:2] for i in batch] for batch in order)
    return whole, feed, schedule
