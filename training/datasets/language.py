"""LEO's captions, questions, dialogues and plans."""

from __future__ import annotations

import ast
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.models.leo.sequence import CAPTION, SITUATED
from leo_ros_training.datasets import scans
from leo_ros_training.datasets.files import opened, read_data, read_json
from leo_ros_training.datasets.samples import Samples, SceneSample, Turn, scene_object
from leo_ros_training.datasets.scans import in_scan, proposals_file, rscan_file, scannet_file

Scenes: TypeAlias = Samples[SceneSample]
ALIGNMENT, INSTRUCTION = "annotations/alignment", "annotations/instruction"
DESCRIBE, PLAN = "Describe this scene.", "Plan for the task: {}"
HELD_OUT = 1000
LONGEST = 1066
"""Characters of a caption that fit the answer's 256 tokens."""
_YOU = {"i": "you", "me": "you", "my": "your", "mine": "yours", "am": "are"}


def pieces(caption: str, split: str = "train") -> list[str]:
    """For training, a long caption in parts that each begin with its first sentence."""
    if split != "train" or len(caption) <= LONGEST:
        return [caption]
    first, *rest = re.split(r"(?<=\.) ", caption)
    parts = [first]
    for sentence in rest:
        if len(parts[-1]) + 1 + len(sentence) <= LONGEST:
            parts[-1] += f" {sentence}"
        else:
            parts.append(f"{first} {sentence}")
    return [part for part in parts if len(part) <= LONGEST]


def about_object(id: str, target: int | str, caption: str) -> SceneSample:
    return SceneSample(id, CAPTION, (caption,), situations=(SITUATED,), target=int(target))


def each_turn(id: str, turns: Sequence[Turn]) -> Iterator[SceneSample]:
    for i, (asked, answer) in enumerate(turns):
        yield SceneSample(f"{id}|{i}", asked, (answer,), history=tuple(turns[:i]))


def _ids(names: Iterable[str]) -> tuple[int, ...]:
    """Of names such as `chair-7`. Models wrote them, and some have no number."""
    return tuple(int(found[1]) for name in names if (found := re.search(r"-(\d+)\s*$", name)))


def _stripped(answers: list[str]) -> tuple[str, ...]:
    if isinstance(answers, str) or not answers:
        raise InputError(f"a question's answers are {answers!r}, not a list of some")
    return tuple(answer.strip() for answer in answers)


def cap3d(root: Path, split: str) -> Scenes:
    path = root / ALIGNMENT / "obj_caption/Cap3D_automated_Objaverse_no3Dword.csv"
    with opened(path), path.open(newline="", encoding="utf-8-sig") as file:
        rows = [
            (path.parent / "Cap3D_pcs_pt" / f"{id}.pt", re.sub(r"""^(["'])(.*)\1$""", r"\2", text))
            for id, text in filter(None, csv.reader(file))
        ]
    return Samples(_lone_object, rows[:-HELD_OUT] if split == "train" else rows[-HELD_OUT:])


def _lone_object(path: Path, caption: str) -> SceneSample:
    rows = scans.read_rows(path)
    item = scene_object(0, rows[:, :3], rows[:, 3:] if rows.shape[1] == 6 else None)
    return replace(about_object(path.stem, 0, caption), objects=(item,))


def referit3d(root: Path, split: str, kind: str) -> Scenes:
    return _referring(
        root, f"scannet_referit3d_{kind}_{split}", scannet_file, "target_id", "utterance"
    )


def scanscribe(root: Path, _: str) -> Scenes:
    return _referring(root, "3rscan_scanscribe", rscan_file, "object_id", "sentence")


def _referring(
    root: Path, name: str, scan_file: Callable[[Path, str], Path], target: str, caption: str
) -> Scenes:
    """`target` and `caption` are the keys under which a record has them."""
    records = read_json(path := root / ALIGNMENT / f"obj_scene_caption/{name}.json")
    with opened(path):
        rows = [
            (about_object(f"{name}|{i}", x[target], text), scan_file(root, x["scan_id"]))
            for i, x in enumerate(records)
            for text in pieces(x[caption])
        ]
    return Samples(in_scan, rows)


def rscan_objects(root: Path, _: str) -> Scenes:
    records = read_json(path := root / ALIGNMENT / "obj_scene_caption/3rscan_prompted.json")
    with opened(path):
        rows = [
            (about_object(f"{scan}|{name}", _ids([name])[0], text), rscan_file(root, scan))
            for scan, objects in records.items()
            for name, captions in objects.items()
            for caption in captions
            for text in pieces(caption["response"])
        ]
    return Samples(in_scan, rows)


def rscan_scenes(root: Path, split: str) -> Scenes:
    records = read_json(path := root / ALIGNMENT / f"scene_caption/3rscan_scenecap_{split}.json")
    rows = []
    with opened(path):
        for scan, captions in records.items():
            for i, caption in enumerate(captions):
                shown = _ids(ast.literal_eval(caption["query"]))
                for text in pieces(caption["response"], split):
                    sample = SceneSample(f"{scan}|{i}", DESCRIBE, (text,), relevant=shown)
                    rows.append((sample, rscan_file(root, scan)))
    return Samples(in_scan, rows)


def scan2cap(root: Path, split: str, proposals: bool = False) -> Scenes:
    """Outside training each object comes once. Its id is its key in `scan2cap_corpus`."""
    records = read_json(path := root / INSTRUCTION / f"scan2cap/scanrefer_{split}.json")
    rows, seen = [], set()
    with opened(path):
        for x in records:
            scan, target = x["scan_id"], int(x["target_id"])
            key = f"{scan}|{target}|{x['instance_type']}"
            if split == "train" or key not in seen:
                files = scannet_file(root, scan), proposals_file(root, scan, proposals)
                texts = pieces(x["utterance"], split)
                rows += [(about_object(key, target, text), *files) for text in texts]
            seen.add(key)
    return Samples(in_scan, rows)


def scan2cap_corpus(root: Path) -> dict[str, list[str]]:
    return read_json(root / INSTRUCTION / "scan2cap/scanrefer_corpus.json")


def scanqa(root: Path, split: str, proposals: bool = False) -> Scenes:
    records = read_json(path := root / INSTRUCTION / f"scanqa/ScanQA_v1.0_{split}.json")
    rows = []
    with opened(path):
        for i, x in enumerate(records):
            scan, named = x["scene_id"], tuple(map(int, x["object_ids"]))
            id = x.get("question_id", f"{scan}|{i}")
            sample = SceneSample(id, x["question"], _stripped(x["answers"]), relevant=named)
            rows.append((sample, scannet_file(root, scan), proposals_file(root, scan, proposals)))
    return Samples(in_scan, rows)


def second_person(text: str) -> str:
    words = re.findall(r"\w+|[^\w\s]+", text)
    return " ".join(_YOU.get(word.lower(), word) for word in words).capitalize()


def sqa3d(root: Path, split: str, proposals: bool = False) -> Scenes:
    folder = root / INSTRUCTION / "sqa3d"
    records = read_json(path := folder / f"v1_balanced_questions_{split}_scannetv2.json")
    with opened(path):
        asked = {
            x["question_id"]: (x["question"], [x["situation"], *x["alternative_situation"]])
            for x in records["questions"]
        }
    alignments = read_data(folder / "axisAlignment.pth")
    records = read_json(path := folder / f"v1_balanced_sqa_annotations_{split}_scannetv2.json")
    rows = []
    with opened(path):
        for x in records["annotations"]:
            scan, (question, told) = x["scene_id"], asked[x["question_id"]]
            align = np.asarray(alignments[scan])
            position = align @ [x["position"][key] for key in "xyz"]
            stored = Rotation.from_quat([x["rotation"][f"_{key}"] for key in "xyzw"])
            # The stored heading points backwards. Negating its matrix would not be a rotation.
            facing = Rotation.from_euler("z", np.pi) * Rotation.from_matrix(align) * stored
            sample = SceneSample(
                str(x["question_id"]),
                second_person(question),
                _stripped([answer["answer"] for answer in x["answers"]]),
                situations=tuple(f"{SITUATED} {second_person(text)}" for text in told),
                pose=np.array([*position, *facing.as_quat()], np.float32),
            )
            rows.append((sample, scannet_file(root, scan), proposals_file(root, scan, proposals)))
    return Samples(_from_centre, rows)


def _from_centre(sample: SceneSample, path: Path, proposals: Path | None) -> SceneSample:
    pose = sample.pose.copy()
    pose[:3] += scans.read_scan(path).centre
    return replace(in_scan(sample, path, proposals), pose=pose)


def _responses(root: Path, name: str, read: Callable[[str, Any], Iterable[SceneSample]]) -> Scenes:
    """A model's responses about each 3RScan scan. `read` gets an id and one of them."""
    records = read_json(path := root / INSTRUCTION / f"{name}.json")
    with opened(path):
        rows = [
            (sample, rscan_file(root, scan))
            for scan, record in records.items()
            for i, response in enumerate(record["response"])
            for sample in read(f"{scan}|{i}", response)
        ]
    return Samples(in_scan, rows)


def rscan_questions(root: Path, split: str) -> Scenes:
    def read(id: str, x: Any) -> Iterator[SceneSample]:
        yield SceneSample(id, x["Q"], _stripped(x["A"]), relevant=_ids(str(x.get("T")).split(",")))

    return _responses(root, f"3rscanqa/3rscan_qa_{split}", read)


def rscan_plans(root: Path, split: str) -> Scenes:
    def read(id: str, x: Any) -> Iterator[SceneSample]:
        yield SceneSample(id, PLAN.format(x["instruction"].lower()), (x["plan"],))

    return _responses(root, f"planning/3rscan_plan_{split}", read)


def rscan_dialogues(root: Path, split: str) -> Scenes:
    """A sample for each of the robot's turns."""

    def read(id: str, dialogue: Any) -> Iterator[SceneSample]:
        if dialogue[0]["role"] != "Human":
            raise InputError(f"dialogue {id} does not start with the human")
        said = [turn["content"].strip() for turn in dialogue]
        return each_turn(id, list(zip(said[::2], said[1::2], strict=False)))

    return _responses(root, f"dialogue/3rscan_dialog_{split}", read)
