"""Scores a profile's LEO on the held-out splits of the paper's datasets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from leo_ros.errors import InputError
from leo_ros.models.leo import released
from leo_ros.models.specs import require_task
from leo_ros.profiles import load_profile
from leo_ros_training.datasets import catalog, language
from leo_ros_training.datasets.samples import SceneSample, arranged
from leo_ros_training.metrics import text
from leo_ros_training.metrics.published import LEO, beside, chosen, is_published, required

QUESTIONS = ("scanqa", "sqa3d", "3rscan-questions")
_OPENINGS = ("what", "is", "how", "can", "which")
"""SQA3D's kinds of question."""


def evaluate(
    dataset: str,
    data: Path,
    profile: str = "nano",
    episodes: int | None = None,
    seed: int = 0,
    protocol: str = "blind",
    masks: str | None = None,
) -> dict[str, float]:
    """Whatever can be missing is looked for before the model loads."""
    published, settings = is_published(protocol), load_profile(profile)
    spec = required(settings.scene_model, "scene_model", profile)
    require_task(spec, "caption" if dataset in ("cap3d", "scan2cap", "3rscan-scenes") else "answer")
    entry = catalog.DATASETS[dataset]
    kinds = ("mask3d", "truth") if entry.proposals else ("truth",)
    options = {"proposals": True} if chosen("masks", masks or kinds[0], kinds) == "mask3d" else {}
    samples = catalog.load(dataset, data, entry.splits[-1], **options).some(episodes, seed)
    samples.complete()
    corpus = language.scan2cap_corpus(data) if dataset == "scan2cap" else {}
    if dataset == "scan2cap" and (lost := [x.id for x, *_ in samples.rows if x.id not in corpus]):
        raise InputError(f"scanrefer_corpus.json has no references for {lost[0]}.")
    n_grams = text.NGrams()
    similarity = None if dataset in QUESTIONS else text.similarity()
    model, rng = released.load(spec, settings.runtime), np.random.default_rng(seed)

    ids, asked, answers, references = [], [], [], []
    for sample in tqdm(samples, dataset, disable=None):
        unfound = dataset == "scan2cap" and sample.target is None
        answers.append("" if unfound else _answer(model, sample, rng, protocol))
        ids.append(sample.id)
        asked.append(sample.instruction)
        references.append(list(sample.answers))

    if similarity:
        figures = {"similarity": similarity(answers, [texts[0] for texts in references])}
    else:
        answers = [text.normalised(answer) for answer in answers]
        references = [[text.normalised(x) for x in texts] for texts in references]
        hits = list(map(partial(text.matches, published=published), answers, references))
        figures = dict(zip(("exact", "refined"), np.mean(hits, axis=0), strict=True))
        if dataset == "sqa3d":
            figures |= dict(_by_opening(asked, [refined for _, refined in hits]))
    if corpus:
        answers = [f"sos {answer} eos".replace(". ", " . ") for answer in answers]
        references = [corpus[id] for id in ids]
    if dataset != "sqa3d":
        figures |= n_grams(answers, references)
    return beside(figures, LEO[dataset]) | {"samples": len(answers)}


def _answer(
    model: released.ReleasedLeo, sample: SceneSample, rng: np.random.Generator, order: str
) -> str:
    sample = arranged(sample, model.leo.config.scene.max_objects, rng, order)
    return model.in_scan(
        sample.instruction, sample.scene, sample.pose, sample.situations[0], sample.history
    )


def _by_opening(questions: list[str], hits: list[bool]) -> Iterator[tuple[str, float]]:
    groups = defaultdict(list)
    for question, hit in zip(questions, hits, strict=True):
        groups[next((x for x in _OPENINGS if question.lower().startswith(x)), "other")].append(hit)
    return ((f"refined_{name}", float(np.mean(group))) for name, group in sorted(groups.items()))


scan2cap = partial(evaluate, "scan2cap")
scanqa = partial(evaluate, "scanqa")
sqa3d = partial(evaluate, "sqa3d")
cap3d = partial(evaluate, "cap3d")
rscan_scenes = partial(evaluate, "3rscan-scenes")
rscan_questions = partial(evaluate, "3rscan-questions")
rscan_plans = partial(evaluate, "3rscan-plans")
rscan_dialogues = partial(evaluate, "3rscan-dialogues")
