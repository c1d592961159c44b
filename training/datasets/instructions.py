"""ShapeLLM's instruction sets and benchmarks, and part questions on GAPartNet's raw assets."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.evaluation import part_sets
from leo_ros.models.points import unit_sphere
from leo_ros.models.shapellm.boxes import write
from leo_ros.perception.parts import LABELS
from leo_ros.perception.vocabulary import plural
from leo_ros.sim.articulated import scans
from leo_ros.sim.articulated.model import Articulated
from leo_ros_training.datasets.files import missing, opened, read_json, read_lines
from leo_ros_training.datasets.samples import ObjectSample, Samples, Turn
from leo_ros_training.datasets.scans import read_rows
from leo_ros_training.datasets.shapes import Objects, shape

POINTS = 10_000


def in_file(
    path: Path, turns: tuple[Turn, ...], category: str = "", boxes: Any = None, turn: Any = None
) -> ObjectSample:
    """`turn` is degrees about x, y and z."""
    rows = read_rows(path)
    sample = shape(path.stem, rows, rows[:, 3:] if rows.shape[1] == 6 else None, category=category)
    if turn is not None:
        matrix = Rotation.from_euler("xyz", np.trunc(turn), degrees=True).as_matrix()
        sample = replace(sample, points=(sample.points @ matrix).astype(np.float32))
    corners = None if boxes is None else np.array(boxes, float).reshape(-1, 8, 3)
    return replace(sample, turns=turns, boxes=corners)


def conversations(root: Path, _: str, name: str, clouds: str) -> Objects:
    records = read_json(path := root / "shapellm" / name)
    rows = []
    with opened(path):
        for x in records:
            speakers = [turn["from"] for turn in x["conversations"]]
            if not speakers or speakers != ["human", "gpt"] * (len(speakers) // 2):
                raise InputError(f"human and gpt do not take turns about {x['point']}")
            said = [turn["value"].replace("<point>", "").strip() for turn in x["conversations"]]
            turns = tuple(zip(said[::2], said[1::2], strict=True))
            rows.append((path.parent / clouds / x["point"], turns, "", None, x.get("rotation")))
    return Samples(in_file, rows)


def benchmark(root: Path, _: str, name: str, clouds: str) -> Objects:
    """A question and its true answer in each sample's one turn."""
    folder, rows = root / "eval" / name, []
    questions, truths = read_lines(folder / "question.jsonl"), read_lines(folder / "gt.jsonl")
    with opened(folder / "gt.jsonl"):
        if [x["question_id"] for x in questions] != [x["question_id"] for x in truths]:
            raise InputError("its lines do not pair with those of question.jsonl")
        for x, truth in zip(questions, truths, strict=True):
            turns = ((x["text"], truth["text"]),)
            rows.append((root / clouds / x["point"], turns, truth["category"], truth.get("bboxes")))
    return Samples(in_file, rows)


def about_parts(id: str, thing: Articulated, label: str) -> ObjectSample:
    """Asks plainly for all of a thing's doors, or handles, or whatever `label` says."""
    xyz, colors, _ = scans.surface(thing, np.random.default_rng(0), POINTS)
    points, centre, scale = unit_sphere(xyz)
    boxes = (np.array([x.corners for x in thing.parts if x.label == label]) - centre) / scale
    name, verb = (label, "is") if len(boxes) == 1 else (plural(label), "are")
    turn = f"Where {verb} the {name}?", f"The {name} {verb} at {write(boxes)}."
    rgb = colors.astype(np.float32) / 255
    return ObjectSample(id, points, rgb, (turn,), thing.category, boxes=boxes)


def gapartnet_assets(root: Path, _: str) -> Objects:
    """A sample for each kind of part of each asset. It has no split: see docs/datasets.md."""
    pattern, rows = f"gapartnet_assets/*/{part_sets.ANNOTATION}", []
    for path in sorted(root.glob(pattern)):
        links = read_json(path)
        with opened(path):
            labels = sorted({LABELS[x["category"]] for x in links if x["is_gapart"]})
        rows += [(path, label) for label in labels]
    if not rows:
        raise missing(root / pattern)
    return Samples(_asset, rows)


def _asset(path: Path, label: str) -> ObjectSample:
    with opened(path.parent):
        return about_parts(f"{path.parent.name}-{label}", part_sets.asset(path), label)
