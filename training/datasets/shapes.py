"""ReCon++'s sets: OpenShape and its zero-shot tests, ModelNet40 and ScanObjectNN."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from leo_ros.errors import InputError
from leo_ros.models.points import unit_sphere
from leo_ros_training.datasets.files import opened, read_data, read_json
from leo_ros_training.datasets.samples import ObjectSample, Samples

Objects: TypeAlias = Samples[ObjectSample]
SCANNED = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door", "shelf", "table"),
    *("bed", "pillow", "sink", "sofa", "toilet"),
)
"""ScanObjectNN's classes, by their numbers."""
SCANNED_FILES = {
    "bg": "main_split/{}_objectdataset.h5",
    "only": "main_split_nobg/{}_objectdataset.h5",
    "hardest": "main_split/{}_objectdataset_augmentedrot_scale75.h5",
}
FOLDS = 10
_META, _SHAPES = "OpenShape/meta_data", "OpenShape/objaverse-processed/merged_for_training_final"


def shape(id: str, xyz: Any, rgb: Any = None, label: Any = -1, category: str = "") -> ObjectSample:
    """Colours may run to 1 or to 255."""
    if rgb is not None:
        rgb = np.array(rgb, np.float32)
        rgb /= 255 if rgb.max() > 1.01 else 1
    points = unit_sphere(np.asarray(xyz, np.float32)[:, :3])[0]
    return ObjectSample(id, points, rgb, category=category, label=int(np.ravel(label)[0]))


def openshape(root: Path, _: str) -> Objects:
    """As stored, with y up."""
    flags = read_json(path := root / _META / "gpt4_filtering.json")
    with opened(path):
        useless = {id for id, verdict in flags.items() if verdict["flag"] == "N"}
    listed = read_json(path := root / _META / "split/train_all.json")
    with opened(path):
        rows = [
            (root / _SHAPES / x["dataset"] / x["group"] / f"{x['id']}.npy", x["id"] not in useless)
            for x in listed
        ]
    return Samples(_taught, rows)


def _taught(path: Path, named: bool) -> ObjectSample:
    stored = read_data(path)
    views, names = [stored["image_feat"]], stored["text_feat"]
    if path.parents[1].name == "Objaverse":
        views, names = [stored["thumbnail_feat"], *views], names[:1] if named else []
    captions = [f"{by}_caption" for by in ("blip", "msft")]
    texts = (
        [x["prompt_avg"] for x in names],
        [stored[f"{key}_feat"]["prompt_avg"] for key in captions if len(stored[key])],
        [
            stored["retrieval_text_feat"][i]["original"]
            for i in range(len(stored["retrieval_text"]))
        ],
    )
    return replace(
        shape(path.stem, stored["xyz"], stored["rgb"]),
        image_features=_stacked(views),
        text_features=tuple(_stacked(choices) for choices in texts if choices),
    )


def _stacked(rows: list[Any]) -> np.ndarray:
    return np.vstack([np.asarray(x, np.float32) for x in rows])


def class_features(root: Path, name: str) -> tuple[list[str], np.ndarray]:
    """The classes of a zero-shot test, and their (K, 1280) text features."""
    if name == "lvis":
        features = np.asarray(read_data(root / _META / "lvis_cat_name_pt_feat.npy"), np.float32)
        listed = read_json(path := root / _META / "split/lvis.json")
        with opened(path):
            names = sorted({x["category"] for x in listed})
            if len(names) != len(features):
                raise InputError(f"it has {len(names)} classes, and {len(features)} have features")
        return names, features
    stored = read_data(path := root / _META / name / "cat_name_pt_feat.npy")
    with opened(path):
        names = list(SCANNED if name == "scanobjectnn" else stored)
        return names, _stacked([stored[x]["open_clip_text_feat"] for x in names])


def zero_shot(root: Path, _: str, name: str) -> Objects:
    """OpenShape's `lvis`, `modelnet40` or `scanobjectnn`. Labels follow `class_features`."""
    names, folder = class_features(root, name)[0], root / _META / name
    labels = {category: i for i, category in enumerate(names)}
    rows: list[tuple[Any, ...]]
    if name == "lvis":
        listed = read_json(path := root / _META / "split/lvis.json")
        with opened(path):
            files = [root.joinpath(_SHAPES, *Path(x["data_path"]).parts[-3:]) for x in listed]
        kinds = [x["category"] for x in listed]
        return Samples(_stored, [(f, labels[x], x) for f, x in zip(files, kinds, strict=True)])
    if name == "modelnet40":
        clouds, listed = read_data(folder / "test_pc.npy"), read_json(folder / "test_split.json")
        with opened(folder / "test_split.json"):
            rows = [
                (x["name"], cloud["xyz"], cloud["rgb"], labels[x["category"]], x["category"])
                for x, cloud in zip(listed, clouds, strict=True)
            ]
        return Samples(shape, rows)
    stored = read_data(path := folder / "xyz_label.npy")
    with opened(path):
        colors = stored.get("rgb", [None] * len(stored["xyz"]))
        columns = zip(stored["xyz"], colors, stored["label"], strict=True)
        rows = [(str(i), xyz, rgb, k, names[int(k)]) for i, (xyz, rgb, k) in enumerate(columns)]
    return Samples(shape, rows)


def _stored(path: Path, label: int, category: str) -> ObjectSample:
    stored = read_data(path)
    return shape(path.stem, stored["xyz"], stored["rgb"], label, category)


def modelnet40(root: Path, split: str) -> Objects:
    """8,192 points in the order of farthest-point sampling, so any first N are spread evenly."""
    folder = root / "ModelNet/modelnet40_normal_resampled"
    with opened(path := folder / "modelnet40_shape_names.txt"):
        names = path.read_text("utf-8-sig").split()
    stored = read_data(path := folder / f"modelnet40_{split}_8192pts_fps.dat")
    with opened(path):
        pairs = enumerate(zip(*stored, strict=True))
        return Samples(shape, [(str(i), xyz, None, k, names[k[0]]) for i, (xyz, k) in pairs])


def few_shot(root: Path, split: str, ways: int = 5, shots: int = 10, fold: int = 0) -> Objects:
    stored = read_data(path := root / f"ModelNetFewshot/{ways}way_{shots}shot/{fold}.pkl")
    with opened(path):
        return Samples(shape, [(str(i), x[0], None, x[1]) for i, x in enumerate(stored[split])])


def scanobjectnn(root: Path, split: str, variant: str) -> Objects:
    import h5py

    name = SCANNED_FILES[variant].format("training" if split == "train" else split)
    with opened(path := root / "ScanObjectNN" / name), h5py.File(path) as file:
        pairs = enumerate(zip(file["data"][:], file["label"][:].ravel(), strict=True))
        return Samples(shape, [(str(i), xyz, None, k, SCANNED[k]) for i, (xyz, k) in pairs])
