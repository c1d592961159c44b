"""Scores a profile's ReCon++ as a classifier: zero-shot, and by a linear probe."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from tqdm import tqdm

from leo_ros.models.shapellm import inputs
from leo_ros.models.shapellm.encoder import PointEncoder
from leo_ros.profiles import load_profile
from leo_ros_training.datasets import catalog, shapes
from leo_ros_training.metrics.published import FEW_SHOT, ZERO_SHOT, beside, chosen, required

TEXT_WEIGHTS = {"modelnet40": 0.5, "lvis": 0.5, "scanobjectnn": 0.3}
SVM_C = 0.075


def _encoder(profile: str) -> PointEncoder:
    settings = load_profile(profile)
    spec = required(settings.object_model, "object_model", profile)
    return PointEncoder.load(spec.encoder, settings.runtime)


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
    paper = ZERO_SHOT["B" if encoder.config.width == 768 else "L"][variant]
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
    """A probe on each of the first `episodes` folds. The paper fine-tunes the encoder on each."""
    folds = {
        (ways, shots): [
            [shapes.few_shot(data, split, ways, shots, fold) for split in ("train", "test")]
            for fold in range(min(episodes, shapes.FOLDS))
        ]
        for ways, shots in FEW_SHOT
    }
    encoder, figures = _encoder(profile), dict[str, float]()
    for (ways, shots), pairs in folds.items():
        name, scores = f"{ways}_way_{shots}_shot", [probe(encoder, *pair) for pair in pairs]
        found = {name: float(np.mean(scores)), f"{name}_deviation": float(np.std(scores))}
        figures |= beside(found, {name: FEW_SHOT[ways, shots]})
    return figures
