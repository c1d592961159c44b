"""The point operators against plain NumPy, on clouds with many ties."""

import numpy as np
import pytest

from leo_ros.errors import InputError
from leo_ros.models import points


def cloud(seed):
    """Eighths are exact in floating point, so equal distances really are equal."""
    rng = np.random.default_rng(seed)
    return (rng.integers(-8, 9, (rng.integers(8, 1500), 3)) / 8).astype(np.float32)


def cuda_argmax(values):
    """Each thread scans a stride; then the upper half of the threads folds into the lower."""
    threads = min(512, 1 << (len(values).bit_length() - 1))
    best = [i + threads * int(values[i::threads].argmax()) for i in range(threads)]
    while half := len(best) // 2:
        best = [b if values[b] > values[a] else a for a, b in zip(best, best[half:], strict=False)]
    return best[0]


@pytest.mark.parametrize("seed", range(12))
def test_operators_match_their_definitions(seed):
    xyz = cloud(seed)
    squared = np.square(xyz[:, None] - xyz).sum(-1)
    expected, gap = [0], np.where(xyz.any(1), np.inf, -1)
    for _ in range(19):
        gap = np.minimum(gap, squared[expected[-1]])
        expected.append(cuda_argmax(gap))
    centres = points.farthest_points(xyz[None], 20)
    assert centres[0].tolist() == expected
    balls = points.ball_query(xyz[None], centres, 0.5, 8)[0]
    nearest = points.nearest_points(xyz[None], centres, 8)[0]
    for centre, ball, near in zip(expected, balls, nearest, strict=True):
        inside = np.flatnonzero(squared[centre] < 0.25).tolist()
        assert ball.tolist() == (inside + inside[:1] * 8)[:8]
        assert near.tolist() == np.argsort(squared[centre], kind="stable")[:8].tolist()


@pytest.mark.parametrize("kind", ["clumps", "outlier", "line", "copies"])
def test_skipping_blocks_loses_no_point_of_an_uneven_cloud(kind):
    rng = np.random.default_rng(0)
    xyz = 1 + rng.normal(size=(5001, 3)) * rng.choice([1e-4, 1e-2, 1], (5001, 1))
    if kind == "outlier":
        xyz[77] = 1e6
    xyz = {"line": xyz * (1, 0, 0) + 1, "copies": xyz[np.arange(5001) % 9]}.get(kind, xyz)
    xyz = xyz.astype(np.float32)
    centres = points.farthest_points(xyz[None], 100)
    gap = np.full(len(xyz), np.inf)
    for centre, near in zip(
        centres[0], points.nearest_points(xyz[None], centres, 32)[0], strict=True
    ):
        assert gap[centre] == gap.max()
        squared = np.square(xyz - xyz[centre]).sum(1)
        gap = np.minimum(gap, squared)
        assert near.tolist() == np.argsort(squared, kind="stable")[:32].tolist()


def test_points_that_are_not_finite_give_valid_indices():
    xyz = np.random.default_rng(0).normal(size=(3, 300, 3))
    xyz[0, ::7], xyz[1, ::5, 1], xyz[2] = np.nan, -np.inf, np.nan
    centres = points.farthest_points(xyz, 40)
    groups = points.nearest_points(xyz, centres, 8), points.ball_query(xyz, centres, 0.5, 8)
    assert all(index.min() >= 0 and index.max() < 300 for index in (centres, *groups))


def test_degenerate_clouds():
    same = np.full((40, 3), 7.0)
    unit, centre, scale = points.unit_sphere(same)
    assert not unit.any() and (centre == 7).all() and scale == 1
    assert not points.farthest_points(unit[None], 50).any()
    with pytest.raises(InputError, match="40 points"):
        points.nearest_points(same[None], np.zeros((1, 1), int), 41)
