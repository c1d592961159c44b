"""ShapeLLM's scoring of part boxes on GAPartNet, quirks included, to compare with its tables."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import numpy as np

CATEGORIES = ("StorageFurniture", "Toilet", "Box", "WashingMachine", "Dishwasher", "Microwave")
HIT = 0.25


def hull_iou(a: np.ndarray, b: np.ndarray) -> float:
    """Intersection over union of the axis-aligned hulls of two sets of corners."""
    shared = np.prod(
        np.clip(np.minimum(a.max(0), b.max(0)) - np.maximum(a.min(0), b.min(0)), 0, None)
    )
    union = np.ptp(a, axis=0).prod() + np.ptp(b, axis=0).prod() - shared
    return float(shared / union) if union > 0 else 0.0


def accuracy(answer: str, truth: np.ndarray, category: str) -> float:
    """Percent of the (K, 8, 3) true boxes hit, in order. NaN: the paper drops the question."""
    pieces = re.findall(r"\[\[.*?\]\]", answer + "]]")
    try:
        boxes = [np.array(json.loads(x), float) for x in pieces if x.count("], [") >= 7]
        hits = [hull_iou(box, truth[i]) > HIT for i, box in enumerate(boxes)]
    except (ValueError, IndexError):
        return np.nan
    return round(100 * sum(hits) / len(truth), 2) if category in CATEGORIES else np.nan


def summary(accuracies: Sequence[float], categories: Sequence[str]) -> dict[str, float]:
    """Each category, all questions, and the mean of those seven figures."""
    scores, names = np.array(accuracies), np.array(categories)
    figures = {name: round(float(np.nanmean(scores[names == name])), 1) for name in CATEGORIES}
    figures["Overall"] = round(float(np.nanmean(scores)), 1)
    return figures | {"Mean": round(sum(figures.values()) / len(figures), 1)}
