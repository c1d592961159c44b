"""Segmentation scored on labelled frames, and timed beside the usual Open3D pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree

from leo_ros.errors import InputError
from leo_ros.evaluation.timing import Call, compare
from leo_ros.evaluation.workloads import HD, QVGA, VGA, Size, frame_floor_ms, tabletop
from leo_ros.perception.segmentation import segment
from leo_ros.sensors.files import read
from leo_ros.sensors.frame import Frame
from leo_ros.sim.backend import load_open3d

_ROBOT = 255
_FOUND = 0.75
"""The F-measure from which an object counts as found."""
_SETS = {
    "overlap_f": "tabletop/mosd/*",
    "learn_f": "tabletop/mosd/learn*",
    "test_f": "tabletop/mosd/test*",
    "bowls_f": "cliport/put-block-in-bowl-*/*",
    "packing_f": "cliport/packing-*/*",
    "piles_f": "cliport/separating-piles-*/*",
}


def overlap(ids: np.ndarray, truth: np.ndarray) -> tuple[float, int, int, int]:
    """Overlap F (Xie et al., 2020), and the numbers of true, predicted and found objects.

    Objects are paired one to one by their F-measure. Precision and recall count the pixels that
    the pairs share, over all predicted and all true object pixels. 0 is background in both.
    """
    shape = int(truth.max()) + 1, int(ids.max()) + 1
    cells = np.ravel_multi_index((truth.ravel(), ids.ravel()), shape)
    table = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    true, predicted, shared = table.sum(axis=1)[1:], table.sum(axis=0)[1:], table[1:, 1:]
    pairwise = 2 * shared / np.maximum(true[:, None] + predicted, 1)
    pairs = linear_sum_assignment(pairwise, maximize=True)
    total = true.sum() + predicted.sum()
    score = float(2 * shared[pairs].sum() / total) if total else 1.0
    found = int((pairwise[pairs] >= _FOUND).sum())
    return score, int(np.count_nonzero(true)), int(np.count_nonzero(predicted)), found


def labelled(data: Path, pattern: str) -> Iterator[tuple[Frame, np.ndarray]]:
    """The frames under `data` that match `pattern`, with their true ids. The robot is 0."""
    paths = sorted(data.glob(f"{pattern}/instances.png"))
    if not paths:
        raise InputError(f"{data}: no labelled frames match {pattern}")
    for path in paths:
        with Image.open(path) as image:
            truth = np.asarray(image)
        yield next(read(path.parent)), np.where(truth == _ROBOT, 0, truth)


def evaluate(data: Path) -> dict[str, float]:
    """Mean overlap F of each set, and how many objects come out as exactly one instance."""
    rows = {
        name: np.array([overlap(segment(frame), truth) for frame, truth in labelled(data, pattern)])
        for name, pattern in _SETS.items()
    }
    figures = {name: float(scores[:, 0].mean()) for name, scores in rows.items()}
    _, true, _, found = rows["overlap_f"].T
    figures["objects_found"] = float(found.sum() / true.sum())
    _, true, predicted, found = rows["bowls_f"].T
    figures["bowls_exact"] = float(np.mean((found == true) & (predicted == true)))
    return figures


def benchmark(data: Path | None = None, seed: int = 0) -> dict[str, float]:
    """From a fresh frame to an image of ids. Without `data`, `segment_ratio` is of simulated ones.

    The small frames have 320x240 pixels and 5 objects, and the large ones 1280x720 and 20.
    """
    sets = {
        "segment": labelled(data, _SETS["overlap_f"]) if data else _simulated(seed, 8, VGA),
        "segment_small": _simulated(seed, 5, QVGA),
        "segment_large": _simulated(seed, 20, HD),
    }
    figures = {"segment_on_recordings": float(data is not None)}
    for name, samples in sets.items():
        figures |= _compare(name, list(samples))
    aliases = {f"open3d_{key}": figures[f"segment_peer_{key}"] for key in ("ms", "p95_ms", "f")}
    return figures | aliases


def _simulated(seed: int, count: int, size: Size) -> Iterator[tuple[Frame, np.ndarray]]:
    return (tabletop(seed + n, count, size) for n in range(12))


def _compare(name: str, samples: list[tuple[Frame, np.ndarray]]) -> dict[str, float]:
    methods = {name: segment, f"{name}_peer": open3d_peer}
    found: dict[str, list[np.ndarray]] = {key: [] for key in methods}

    def on_each_frame(key: str) -> Call:
        frames = (replace(frame) for frame, _ in cycle(samples))  # Without what a frame caches.
        return lambda: found[key].append(methods[key](next(frames)))

    ours, peer = map(on_each_frame, methods)
    figures = compare(name, ours, peer, len(samples))
    for key, results in found.items():
        pairs = zip(results, samples, strict=False)
        figures[f"{key}_f"] = float(np.mean([overlap(ids, truth)[0] for ids, (_, truth) in pairs]))
    return figures | {f"{name}_floor_ms": frame_floor_ms(samples[0][0])}


def open3d_peer(frame: Frame) -> np.ndarray:
    """5 mm voxels, a RANSAC plane of 1 cm, and DBSCAN at 12 mm on what is above it."""
    open3d = load_open3d()
    assert frame.depth is not None and frame.K is not None
    open3d.utility.random.seed(0)
    camera = open3d.camera.PinholeCameraIntrinsic(*frame.shape[::-1], frame.K)
    image = open3d.geometry.Image(frame.depth)
    cloud = open3d.geometry.PointCloud.create_from_depth_image(image, camera, depth_scale=1.0)
    voxels = cloud.voxel_down_sample(0.005)
    plane, _ = voxels.segment_plane(0.01, 3, 100)
    plane = plane * np.sign(plane[3])
    above = np.flatnonzero(np.asarray(voxels.points) @ plane[:3] + plane[3] > 0.01)
    things = voxels.select_by_index(above.tolist())
    clusters = np.append(things.cluster_dbscan(0.012, 10), -1) + 1
    points = np.asarray(cloud.points)
    raised = points @ plane[:3] + plane[3] > 0.01
    labels = np.zeros(len(points), np.int32)
    labels[raised] = clusters[cKDTree(things.points).query(points[raised], workers=-1)[1]]
    ids = np.zeros(frame.shape, np.int32)
    ids[frame.valid] = labels
    return ids
