"""Perception under the fitted sensor model, the corruptions, and `leo eval robustness`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from leo_ros import segment
from leo_ros.cli.main import main
from leo_ros.evaluation.robustness_corruptions import CORRUPTIONS, Condition
from leo_ros.perception.object_map import ObjectMap
from leo_ros.sim.camera import Camera, Model, placed
from leo_ros.sim.sensor_files import load_sensor
from leo_ros.sim.shapes import make_mesh
from leo_ros.sim.tasks import CAMERAS, Episode, plain
from leo_ros.sim.world import FRONT, World
from leo_ros.skills.tools import Suction

pytest.importorskip("open3d")

REAL = load_sensor("real")


@pytest.mark.parametrize("seed", range(3))
def test_noisy_cameras_map_a_tray_and_nothing_of_the_arm(seed):
    tray = plain("tray", (0.3, 0.3, 0.05), "brown", fixed=True)
    tray = replace(tray, position=np.array([0.5, 0.05, 0.025]))
    episode = Episode("packing", World([tray], Suction()), [], 1, [], [0], CAMERAS)
    objects = ObjectMap()
    for camera in episode.through(REAL, seed).cameras:
        objects.update(episode.world.render(camera)[0])
    found = objects.scene().objects
    assert max(item.center[2] for item in found) < 0.06
    assert max(found, key=lambda item: item.size[1]).size[:2] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_knife_lower_than_the_noise_is_found_with_its_blade(seed):
    handle = placed(make_mesh("box", (0.018, 0.09, 0.012)), (0.5, -0.045, 0.006))
    blade = placed(make_mesh("box", (0.016, 0.09, 0.002)), (0.5, 0.045, 0.001))
    models = [Model(handle, (200, 30, 30)), Model(blade, (36, 36, 36))]
    camera = Camera(FRONT.pose, sensor=REAL.only("noise", "quantisation", "color_noise"))
    frame, truth = camera.shoot(models, (50, 50, 50), seed=seed)
    ids = segment(frame)
    assert ids.max() == 1 and min(ids[truth == part].mean() for part in (1, 2)) > 0.6


def test_jitter_is_a_share_of_the_radius_and_rotation_reports_its_motion():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, 3))
    points = 2 * points / np.linalg.norm(points, axis=1, keepdims=True) + 5
    jittered, _, motion = CORRUPTIONS["jitter"].at(1, REAL).corrupt(points, points, rng)
    assert (jittered - points).std() == pytest.approx(0.02, rel=0.05)
    assert motion == pytest.approx(np.eye(4))
    turned, _, motion = CORRUPTIONS["rotation"].at(1, REAL).corrupt(points, points, rng)
    assert turned == pytest.approx(points @ motion[:3, :3].T + motion[:3, 3])
    assert turned.mean(axis=0) == pytest.approx(points.mean(axis=0))
    assert 1 < abs(Rotation.from_matrix(motion[:3, :3]).as_euler("xyz", True)).max() <= 30


def test_a_turned_camera_faces_the_same_spot_from_above_the_table():
    for seed in range(50):
        pose = Condition(turn=np.pi).move(FRONT, np.random.default_rng(seed)).pose
        eye, forward = pose[:3, 3], pose[:3, 2]
        assert eye[2] > 0.1 and eye - forward * eye[2] / forward[2] == pytest.approx((0.25, 0, 0))


def test_eval_robustness_gives_figures_and_curves(tmp_path, capsys):
    words = ["eval", "robustness", "--skills", "bowls", "--corruptions", "sensor,delay"]
    words += ["--strengths", "1,8", "--episodes", "1", "--seed", "1000", "--json"]
    assert main([*words, "--report", str(tmp_path / "a.html")]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "bowls_clean": 1,
        "bowls_sensor_1": 1,
        "bowls_sensor_8": 0,
        "bowls_kept": 1,
        "episodes": 1,
    }
    assert (tmp_path / "a.html").read_text().count("<polyline") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("robustness --skills bowl", "Did you mean 'bowls'"),
        ("robustness --corruptions jiter", "Did you mean 'jitter'"),
        ("robustness --skills bowls --corruptions delay", "cannot affect"),
        ("robustness --strengths 1,nan", "from 0 to 20"),
        ("robustness --sensor reel", "Did you mean 'real'"),
        ("language --sensor real", "takes no --sensor"),
    ],
)
def test_a_wrong_choice_is_refused_before_any_work(words, message, capsys):
    assert main(["eval", *words.split()]) == 2 and message in capsys.readouterr().err
