"""ReCon++'s sampling and neighbours, beside the faster of Open3D and fpsample with SciPy's tree."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import fpsample
import numpy as np
import open3d
from scipy.spatial import KDTree

from leo_ros.evaluation.limits import floor_ms
from leo_ros.evaluation.timing import Call, measure, versus
from leo_ros.models import points
from leo_ros.models.hardware import cpu_threads
from leo_ros.models.shapellm.config import LARGE
from leo_ros.sim import articulated
from leo_ros.sim.articulated import scans

SIZES = {"grouping_small": 1024, "grouping": LARGE.points, "grouping_large": 100_000}
_HEIGHTS = (3, 5, 7)
"""Of fpsample's tree. The best for a size is the peer."""


def benchmark(episodes: int = 7, seed: int = 0) -> dict[str, float]:
    """512 centres and 32 neighbours of each, for one cloud. Nothing is kept between calls."""
    rng = np.random.default_rng(seed)
    things = [articulated.make(rng) for _ in range(3)]
    figures: dict[str, float] = {}
    for name, size in SIZES.items():
        clouds = [points.unit_sphere(scans.surface(thing, rng, size)[0])[0] for thing in things]
        samplers = {"open3d": _open3d} | {f"{h}": partial(_fpsample, height=h) for h in _HEIGHTS}
        rivals: dict[str, Call] = {key: partial(_peer, x, clouds) for key, x in samplers.items()}
        times = measure(rivals | {"ours": partial(_ours, clouds)}, episodes)
        ours, peer = times.pop("ours"), min(times.values())
        figures |= versus(name, ours.per(len(clouds)), peer.per(len(clouds)))
        figures[f"{name}_floor_ms"] = floor_ms(12 * size + 8 * LARGE.groups * LARGE.group_size)
    return figures


def _ours(clouds: list[np.ndarray]) -> None:
    for cloud in clouds:
        centres = points.farthest_points(cloud[None], LARGE.groups)
        points.nearest_points(cloud[None], centres, LARGE.group_size)


def _peer(sample: Callable[[np.ndarray], np.ndarray], clouds: list[np.ndarray]) -> None:
    for cloud in clouds:
        tree = KDTree(cloud, 16, compact_nodes=False, balanced_tree=False)  # Quickest to build.
        tree.query(sample(cloud), LARGE.group_size, workers=cpu_threads())


def _open3d(cloud: np.ndarray) -> np.ndarray:
    whole = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud.astype(float)))
    return np.asarray(whole.farthest_point_down_sample(LARGE.groups).points)


def _fpsample(cloud: np.ndarray, height: int) -> np.ndarray:
    return cloud[fpsample.bucket_fps_kdline_sampling(cloud, LARGE.groups, height, start_idx=0)]
