"""Segmented scans: ScanNet with its Mask3D proposals, 3RScan, and single Cap3D objects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from leo_ros.errors import InputError
from leo_ros.evaluation.gapartnet import hull_iou
from leo_ros.perception.scene import SceneObject
from leo_ros_training.datasets.files import opened, read_data
from leo_ros_training.datasets.samples import SceneSample, scene_object

PROPOSALS = 50
FOUND, OVERLAPS = 0.5, 0.25
"""The box IoU from which a proposal is the target, and from which it is relevant."""


class Scan(NamedTuple):
    objects: tuple[SceneObject, ...]
    centre: np.ndarray
    """Of the box around all its points."""


def scannet_file(root: Path, scan: str) -> Path:
    return root / "scannet/scan_data/pcd_with_global_alignment" / f"{scan}.pth"


def proposals_file(root: Path, scan: str, wanted: bool) -> Path | None:
    return root / "scannet/mask" / f"{scan}.mask.npz" if wanted else None


def rscan_file(root: Path, scan: str) -> Path:
    return root / "3rscan/3RScan-ours-align" / scan / "pcd-align.pth"


def segmented(
    xyz: np.ndarray, rgb: np.ndarray | None, masks: Iterable[tuple[int, np.ndarray]]
) -> tuple[SceneObject, ...]:
    """An object for each (id, mask) that has points."""
    return tuple(
        scene_object(int(id), xyz[mask], None if rgb is None else rgb[mask])
        for id, mask in masks
        if mask.any()
    )


@lru_cache(32)
def read_scan(path: Path, proposals: Path | None = None) -> Scan:
    """A ScanNet file, or a 3RScan one. With `proposals`, they are the objects."""
    stored = read_data(path)
    named = None
    if path.name == "pcd-align.pth":
        named = read_data(path.with_name("inst_to_label.pth"))
    with opened(path):
        xyz, rgb, instance = (np.asarray(stored[i]) for i in (0, 1, -1 if named is None else 2))
        ids = np.unique(instance[instance >= 0]) if named is None else named
        centre = (xyz.min(0) + xyz.max(0)) / 2
        if proposals is None:
            return Scan(segmented(xyz, rgb, ((id, instance == id) for id in ids)), centre)
    with opened(proposals):
        masks = sparse.load_npz(proposals).tocsr()[:PROPOSALS].toarray() == 1
        if masks.shape[1] != len(xyz):
            raise InputError(f"it covers {masks.shape[1]} points, and the scan has {len(xyz)}")
        return Scan(segmented(xyz, rgb, enumerate(masks)), centre)


def in_scan(sample: SceneSample, path: Path, proposals: Path | None = None) -> SceneSample:
    """With the scan's objects. Among proposals, a target that none has found becomes None."""
    true = {item.id: item for item in read_scan(path).objects}
    if sample.target is not None and sample.target not in true:
        raise InputError(f"{path} has no object {sample.target}, which {sample.id} describes.")
    named = [id for id in (sample.target, *sample.relevant) if id is not None and id in true]
    if proposals is None:
        return replace(sample, objects=tuple(true.values()), relevant=tuple(named))
    objects = read_scan(path, proposals).objects
    overlap = {x.id: max((_iou(x, true[id]) for id in named), default=0.0) for x in objects}
    relevant = [id for id, iou in overlap.items() if iou >= OVERLAPS]
    best = max(relevant, key=overlap.__getitem__, default=None)
    if sample.target is None or best is None or overlap[best] < FOUND:
        return replace(sample, objects=objects, relevant=tuple(relevant), target=None)
    relevant.sort(key=lambda id: id != best)
    return replace(sample, objects=objects, relevant=tuple(relevant), target=best)


def _iou(a: SceneObject, b: SceneObject) -> float:
    return hull_iou(*(x.center + np.outer((-0.5, 0.5), x.size) for x in (a, b)))


def read_rows(path: Path) -> np.ndarray:
    """(N, 3) or (N, 6) from one object's file. Cap3D stores the transpose."""
    stored = read_data(path)
    with opened(path):
        rows = np.asarray(stored).astype(np.float32)
        rows = rows.T if rows.ndim == 2 and len(rows) in (3, 6) else rows
        if rows.ndim != 2 or rows.shape[1] not in (3, 6) or not np.isfinite(rows).all():
            raise InputError("it is not a table of finite xyz, or xyz and rgb")
        return rows
