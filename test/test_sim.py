"""The simulated tabletop agrees with its own truth."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from leo_ros import InputError
from leo_ros.sim.camera import Camera
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tabletop import CATEGORIES, demo_scene, make_scene


def test_a_seed_fixes_the_scene():
    first, again, other = (make_scene(seed).bodies for seed in (1, 1, 2))
    assert repr(first) == repr(again) != repr(other)


@pytest.mark.parametrize("category", CATEGORIES)
def test_a_mesh_fills_its_box(category):
    (body,) = make_scene(0, 1, categories=[category]).bodies
    vertices = make_mesh(category, body.size).vertices
    bounds = [vertices.min(axis=0), vertices.max(axis=0)]
    np.testing.assert_allclose(bounds, [-body.size / 2, body.size / 2], atol=0.002)


def test_unknown_names_are_refused():
    with pytest.raises(InputError, match="bowl"):
        make_scene(0, categories=["bowel"])


def test_rendered_points_lie_in_their_bodies():
    pytest.importorskip("open3d")
    for scene in (demo_scene(), make_scene(3, 9, clutter=0.8)):
        frame, truth = Camera().render(scene)
        points = frame.xyz @ frame.camera_to_world[:3, :3].T + frame.camera_to_world[:3, 3]
        assert np.count_nonzero(np.unique(truth)) == len(scene.bodies)
        for body in scene.bodies:
            turn = Rotation.from_quat(body.orientation).inv()
            local = turn.apply(points[truth == body.id] - body.position)
            assert (np.abs(local) < body.size / 2 + 0.002).all()


def test_noise_has_its_stated_size():
    pytest.importorskip("open3d")
    clean, noisy = (Camera(noise=noise).render(demo_scene())[0].depth for noise in (0, 0.002))
    assert np.std((noisy - clean)[clean > 0] / clean[clean > 0] ** 2) == pytest.approx(0.002, 0.05)
