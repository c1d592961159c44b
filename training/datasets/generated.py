"""The folders that `leo generate` has a model write, as samples."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from leo_ros.drafts import replacing
from leo_ros.errors import InputError
from leo_ros.models.leo.inputs import scan_frame
from leo_ros.perception.oriented import transform
from leo_ros.perception.scene import Scene, SceneObject
from leo_ros_training.datasets import language
from leo_ros_training.datasets.files import opened, read_json
from leo_ros_training.datasets.instructions import in_file
from leo_ros_training.datasets.samples import Samples, SceneSample, scene_object
from leo_ros_training.datasets.scans import in_scan, rscan_file

FORMAT = 1
SETTINGS, RECORDS = "generated.json", "records.jsonl"


def read_run(folder: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings, and the records whose lines were written to their end."""
    settings = read_json(folder / SETTINGS)
    with opened(folder / SETTINGS):
        if settings["format"] != FORMAT:
            raise InputError(f"it has format {settings['format']}; this release reads {FORMAT}")
    with opened(folder / RECORDS):
        lines = (folder / RECORDS).read_bytes().split(b"\n")[:-1]
        return settings, [json.loads(line) for line in lines if line.strip()]


def load(folder: Path, root: Path | None = None) -> Samples[Any]:
    """Scene or object samples, by the task. Those written from 3DSSG need 3RScan under `root`."""
    (settings, records), rows = read_run(folder), list[tuple[Any, ...]]()
    with opened(folder / RECORDS):
        if settings["task"] in ("object-questions", "part-questions"):
            for x in records:
                pairs = ((pair["question"], pair["answer"]) for pair in x["samples"])
                rows += [(folder / x["cloud"], (pair,)) for pair in pairs]
            return Samples(in_file, rows)
        for x in records:
            if "objects" in x:
                path = folder / x["objects"]
            elif root is None:
                raise InputError("it is about 3RScan's scans: give the data folder too")
            else:
                path = rscan_file(root, x["scan"])
            rows += [(sample, path) for sample in _about_scene(settings["task"], x)]
    return Samples(_with_objects, rows)


def _about_scene(task: str, record: dict[str, Any]) -> Iterator[SceneSample]:
    turns = [(x["question"], x["answer"]) for x in record["samples"]]
    for sample, x in zip(language.each_turn(record["job"], turns), record["samples"], strict=True):
        sample = replace(sample, relevant=tuple(x["objects"]))
        if task == "object-captions":
            yield language.about_object(sample.id, record["target"], x["answer"])
        elif task == "scene-captions":
            for text in language.pieces(x["answer"]):
                yield replace(sample, instruction=language.DESCRIBE, answers=(text,))
        elif task == "plans":
            yield replace(
                sample, instruction=language.PLAN.format(x["question"].lower()), history=()
            )
        else:
            yield sample if task == "dialogues" else replace(sample, history=())


def _with_objects(sample: SceneSample, path: Path) -> SceneSample:
    if path.suffix == ".safetensors":
        return replace(sample, objects=_read_objects(path))
    return in_scan(sample, path)


def save_objects(scene: Scene, folder: Path) -> str:
    """In a frame like the scans'. The name, which is returned, follows from the contents."""
    frame, arrays = scan_frame(scene), {}
    for item in scene.objects:
        arrays[f"points {item.id}"] = np.ascontiguousarray(
            transform(frame, item.points), np.float32
        )
        if item.colors is not None:
            arrays[f"colors {item.id}"] = np.ascontiguousarray(item.colors)
    content = safetensors.numpy.save(arrays)
    name = f"objects-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"
    with replacing(folder / name) as draft:
        draft.write_bytes(content)
    return name


@lru_cache(8)
def _read_objects(path: Path) -> tuple[SceneObject, ...]:
    with opened(path):
        arrays = safetensors.numpy.load_file(path)
        ids = sorted({int(key.split()[1]) for key in arrays})
        return tuple(scene_object(i, arrays[f"points {i}"], arrays.get(f"colors {i}")) for i in ids)
