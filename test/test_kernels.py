"""Compiled searches against plain NumPy and SciPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from leo_ros.perception.mapping.association import near_share
from leo_ros.perception.mapping.observation import Blob, _gather
from leo_ros.perception.segmentation.blades import _follow

quick = settings(max_examples=30)
seeds = st.integers(0, 2**31)


@quick
@given(seeds, st.integers(1, 47), st.integers(1, 400))
def test_the_share_of_points_near_others(seed, count, others):
    rng = np.random.default_rng(seed)
    points, blob = rng.random((count, 3), "f") * 1.5, Blob(rng.random((others, 3), "f"), None)
    expected = (cdist(points, blob.points).min(axis=1) < 0.1).mean()
    assert near_share(points, blob.points, blob.bounds, 0.1) == expected


@quick
@given(seeds, st.integers(1, 30), st.integers(1, 30))
def test_each_instance_gets_its_size_window_and_a_sample_of_its_pixels(seed, height, width):
    ids = np.random.default_rng(seed).choice(4, (height, width), p=(0.2, 0.6, 0.1, 0.1))
    sizes, windows, starts, index = _gather(ids.astype(np.int32), 3, 20)
    for k in np.unique(ids[ids > 0]):
        pixels, sample = np.argwhere(ids == k), index[starts[k] : starts[k + 1]]
        assert (sizes[k], *windows[k]) == (len(pixels), *pixels.min(axis=0), *pixels.max(axis=0))
        assert len(set(sample)) == min(len(pixels), 20) and (ids.flat[sample] == k).all()


@quick
@given(seeds, st.floats(0.02, 0.2))
def test_a_blade_is_all_that_is_connected_to_its_handle(seed, gap):
    points = np.random.default_rng(seed).random((200, 3), "f") * np.float32([1, 1, 0.01])
    away = np.linalg.norm(points - points[0], axis=1)
    own, free = np.arange(3), 3 + np.argsort(away[3:])
    whole, farthest = _follow(points, own, free, away[free], points[0], gap, 1000)
    pieces = connected_components(cdist(points, points) <= gap)[1]
    assert sorted(whole) == np.flatnonzero(np.isin(pieces, pieces[own])).tolist()
    assert abs(farthest - away[whole].max()) < 1e-6
