"""The papers' figures as they print them, in percent, and the options that all suites share."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, pstdev
from typing import TypeVar

from leo_ros.errors import InputError
from leo_ros.schema import unknown

Spec = TypeVar("Spec")

LEO: dict[str, dict[str, float]] = {
    # Table 2.
    "scan2cap": {
        "cider": 68.4,
        "bleu_4": 36.9,
        "meteor": 27.7,
        "rouge_l": 57.8,
        "similarity": 54.7,
    },
    "scanqa": {"cider": 80.0, "bleu_4": 11.5, "meteor": 16.2, "rouge_l": 39.3, "refined": 36.6},
    "sqa3d": {"refined": 53.7},
    # Table 18, the row without actions: that is the released checkpoint's data.
    "cap3d": {"similarity": 35.9},
    "3rscan-scenes": {"similarity": 65.5},
    "3rscan-questions": {"refined": 61.3},
    "3rscan-plans": {"similarity": 74.1},
    "3rscan-dialogues": {"similarity": 79.6},
}
ZERO_SHOT = {
    "B": {
        "lvis": (53.2, 75.3, 81.5),
        "modelnet40": (86.5, 94.7, 95.8),
        "scanobjectnn": (63.6, 80.2, 90.6),
    },
    "L": {
        "lvis": (53.7, 75.8, 82.0),
        "modelnet40": (87.3, 95.4, 96.1),
        "scanobjectnn": (65.4, 84.1, 89.7),
    },
}
"""ShapeLLM's table 2: top 1, 3 and 5."""
FINE_TUNED = {
    "B": {"scanobjectnn-bg": 98.62, "scanobjectnn-only": 96.21, "scanobjectnn-hardest": 93.34}
    | {"modelnet40": 94.6, "modelnet40-8k": 94.8},
    "L": {"scanobjectnn-bg": 98.80, "scanobjectnn-only": 97.59, "scanobjectnn-hardest": 95.25}
    | {"modelnet40": 94.8, "modelnet40-8k": 95.0},
}
"""Table 1."""
FEW_SHOT = {(5, 10): 98.0, (5, 20): 99.5, (10, 10): 94.5, (10, 20): 96.5}
"""Table 11, by ways and shots."""
MM_VET = {"7B": (45.7, 42.7, 43.4, 39.9, 64.5, 47.4), "13B": (46.8, 53.0, 53.9, 45.3, 68.4, 53.1)}
"""Table 3: the five abilities, then the total."""
GAPARTNET = {"7B": 10.5, "13B": 11.7}
"""Table 6: the mean of six categories."""


def beside(figures: Mapping[str, float], paper: Mapping[str, float]) -> dict[str, float]:
    """Each figure, followed by the paper's as a share under `<name>_paper`."""
    both = {}
    for name, value in figures.items():
        both[name] = value
        if name in paper:
            both[f"{name}_paper"] = round(paper[name] / 100, 4)
    return both


def few_shot_figures(scores: Mapping[tuple[int, int], Sequence[float]]) -> dict[str, float]:
    """From the accuracy on each fold, by ways and shots."""
    figures: dict[str, float] = {}
    for (ways, shots), folds in scores.items():
        name = f"{ways}_way_{shots}_shot"
        found = {name: fmean(folds), f"{name}_deviation": pstdev(folds)}
        figures |= beside(found, {name: FEW_SHOT[ways, shots]})
    return figures


def chosen(what: str, name: str, valid: Collection[str]) -> str:
    if name not in valid:
        raise InputError(unknown(what, name, valid))
    return name


def is_published(protocol: str) -> bool:
    return chosen("protocol", protocol, ("blind", "published")) == "published"


def required(spec: Spec | None, part: str, profile: str) -> Spec:
    if spec is None:
        raise InputError(
            f"This suite scores a profile's `{part}`, and {profile} has none. Give "
            "--profile workstation, or a profile that names your own checkpoint."
        )
    return spec
