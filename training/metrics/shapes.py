"""Scores a profile's ReCon++ as a classifier: zero-shot, by a linear probe, or fine-tuned."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from leo_ros.models import llm
from leo_ros.models.shapellm import inputs
from leo_ros.models.shapellm.config import BASE, ReconConfig
from leo_ros.models.shapellm.encoder import PointEncoder
from leo_ros.profiles import load_profile
from leo_ros_training.datasets import catalog, shapes
from leo_ros_training.metrics.published import (
    FEW_SHOT,
    FINE_TUNED,
    ZERO_SHOT,
    beside,
    chosen,
    few_shot_figures,
    required,
)

TEXT_WEIGHTS = {"modelnet40": 0.5, "lvis": 0.5, "scanobjectnn": 0.3}
SVM_C = 0.075


def _encoder(profile: str) -> PointEncoder:
    settings = load_profile(profile)
    alone = settings.point_encoder
    source = alone or required(settings.object_model, "object_model", profile).encoder
    return PointEncoder.load(source, settings.runtime)


def _size(config: ReconConfig) -> str:
    """Under which the paper lists it."""
    return "B" if config.width == BASE.width else "L"


def zero_shot(
    data: Path,
    profile: str = "nano",
    episodes: int | None = None,
    seed: int = 0,
    variant: str = "modelnet40",
) -> dict[str, float]:
    weight = TEXT_WEIGHTS[chosen("variant", variant, TEXT_WEIGHTS)]
    samples = catalog.load(f"openshape-{variant}", data, "test").some(episodes, seed).complete()
    classes, encoder = shapes.class_features(data, variant)[1], _encoder(profile)
    ranks = []
    for sample in tqdm(samples, variant, disable=None):
        scores = encoder.classify(sample.points, sample.colors, classes, weight)
        ranks.append(np.argsort(-scores).tolist().index(sample.label))
    figures = {f"top_{k}": float(np.mean(np.less(ranks, k))) for k in (1, 3, 5)}
    paper = ZERO_SHOT[_size(encoder.config)][variant]
    return beside(figures, dict(zip(figures, paper, strict=True))) | {"samples": len(ranks)}


def probe(encoder: PointEncoder, train: shapes.Objects, test: shapes.Objects) -> float:
    """The accuracy of a linear SVM on frozen features: the patches' maximum, the queries' mean."""
    from sklearn.svm import LinearSVC

    def described(samples: shapes.Objects) -> tuple[np.ndarray, list[int]]:
        rows, labels = [], []
        for sample in tqdm(samples, "encoding", leave=False, disable=None):
            seen = encoder(inputs.prepare(sample.points, sample.colors, encoder.config))
            rows.append(np.concatenate([seen.local[0].max(0), seen.queries[0].mean(0)]))
            labels.append(sample.label)
        return np.array(rows), labels

    return float(LinearSVC(C=SVM_C, random_state=0).fit(*described(train)).score(*described(test)))


def linear_probe(data: Path, profile: str = "nano") -> dict[str, float]:
    train, test = (catalog.load("modelnet40", data, x).complete() for x in ("train", "test"))
    return {"accuracy": probe(_encoder(profile), train, test), "samples": len(test)}


def few_shot(data: Path, profile: str = "nano", episodes: int = shapes.FOLDS) -> dict[str, float]:
    """A probe on each of the first `episodes` folds. The recipe `recon-few-shot` fine-tunes."""
    folds = {
        (ways, shots): [
            [shapes.few_shot(data, split, ways, shots, fold) for split in ("train", "test")]
            for fold in range(min(episodes, shapes.FOLDS))
        ]
        for ways, shots in FEW_SHOT
    }
    encoder = _encoder(profile)
    return few_shot_figures({k: [probe(encoder, *x) for x in pairs] for k, pairs in folds.items()})


def fine_tuned(
    data: Path, profile: str = "nano", episodes: int | None = None, seed: int = 0
) -> dict[str, float]:
    """A classifier from `leo train recon-classify`, on the test split of its own dataset."""
    from leo_ros_training.papers.classify import Classifier

    settings = load_profile(profile)
    model = Classifier.load(required(settings.point_encoder, "point_encoder", profile))
    name, config = model.classes.dataset, model.encoder.config
    samples = catalog.load(name, data, "test").some(episodes, seed).complete()
    accuracy = model.to(llm.placement(settings.runtime, 32, torch.float32).device).accuracy(samples)
    column = f"{name}-8k" if name == "modelnet40" and config.points > 1024 else name
    paper = {"accuracy": FINE_TUNED[_size(config)][column]}
    return beside({"accuracy": accuracy}, paper) | {"samples": len(samples)}
