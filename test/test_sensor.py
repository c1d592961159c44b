"""The sensor model, its files, and its fit to recordings."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leo_ros import Frame, InputError
from leo_ros.cli.main import main
from leo_ros.nodes.description import describe
from leo_ros.sensors.recorder import Recorder
from leo_ros.sim.camera import Camera
from leo_ros.sim.sensor import FAULTS, RANGES, TYPICAL, SensorModel
from leo_ros.sim.sensor_files import as_yaml, load_sensor
from leo_ros.sim.sensor_fit import MAX_FRAMES, combine, measure
from leo_ros.sim.tabletop import demo_scene, make_scene

pytest.importorskip("open3d")

FOCAL = 200.0
K = [[FOCAL, 0, 79.5], [0, FOCAL, 59.5], [0, 0, 1]]
UNSEEN = {"gloss", "exposure", "tint", "color_shift", "depth_scale", "mount_shift", "mount_turn"}
REAL = (
    "rooms/tum_fr1_desktop rooms/tum_fr3_cabinet rooms/pcl/office1.pcd tabletop/arc2017 "
    "tabletop/cleargrasp clouds/capture0001.pcd clouds/milk_cartoon_all_small_clorox.pcd "
    "bags/realsense_depth_color.bag"
)
models = st.builds(SensorModel, **{name: st.floats(*limits) for name, limits in RANGES.items()})


def board(sensor, seed=0):
    """A grey board at 1 m, before a wall at 2 m with a black stripe and a white one."""
    depth, rgb = np.full((120, 160), 2, np.float32), np.full((120, 160, 3), 128, np.float32)
    depth[40:80, 60:100], rgb[20:36], rgb[84:100] = 1, 0, 255
    return sensor.apply(depth, rgb, FOCAL, seed)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(models, st.integers(0, 2**31))
def test_any_model_gives_a_usable_frame_and_the_same_one_again(sensor, seed):
    depth, rgb = board(sensor, seed)
    assert np.isfinite(depth).all() and (depth >= 0).all() and rgb.dtype == np.uint8
    assert all(map(np.array_equal, (depth, rgb), board(sensor, seed)))
    assert all(map(np.array_equal, board(sensor.scaled(0)), board(SensorModel())))


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_shows_in_the_picture(name):
    camera = Camera(width=80, height=60, field_of_view=2.0, velocity=(0.5, 0, 0, 0, 0, 0))
    scene = replace(demo_scene(), table_color=(40, 40, 40))
    without = SensorModel(gloss=float(name == "shiny_holes"))
    sensor = replace(without, **{name: getattr(TYPICAL.scaled(5), name)})
    a, b = (replace(camera, sensor=each).render(scene)[0] for each in (without, sensor))
    assert (a.depth != b.depth).any() or (a.rgb != b.rgb).any()
    assert np.array_equal(b.camera_to_world, camera.pose)


@pytest.mark.parametrize(("baseline", "lost"), [(0.1, range(50, 60)), (-0.1, range(100, 110))])
def test_a_shadow_is_as_wide_as_the_disparity_and_opposite_the_projector(baseline, lost):
    depth, _ = board(SensorModel(baseline=baseline + np.sign(baseline) * 0.002))
    assert np.flatnonzero(depth[60] == 0).tolist() == list(lost)


def test_flying_pixels_lie_at_edges_between_the_sides():
    depth, _ = board(SensorModel(flying_pixels=1))
    assert np.flatnonzero((depth[60] > 1) & (depth[60] < 2)).tolist() == [59, 60, 99, 100]


def test_a_late_picture_is_taken_where_the_camera_was():
    pose = SensorModel(delay=0.1).misplacement((0, 0, 0.5, 0, 0, 0))
    assert pose[:3, 3] == pytest.approx((0, 0, -0.05))


def test_calibration_errors_belong_to_a_camera_and_noise_to_a_frame():
    fixed, noisy = TYPICAL.only("depth_scale"), TYPICAL.only("noise")
    assert board(fixed, 1)[0][0, 0] == board(fixed, 2)[0][0, 0] != board(fixed.other(1))[0][0, 0]
    assert board(noisy, 1)[0][0, 0] != board(noisy, 2)[0][0, 0]


@pytest.mark.parametrize(
    "truth",
    [
        SensorModel(0.0015, 2, 0.003, 0.05, 1.5, 0.2, 0.01, color_noise=2),
        SensorModel(0.003, 3.5, 0, -0.075, 3, 0.4, 0.02, color_noise=4),
    ],
)
def test_a_fit_recovers_the_model_from_rendered_tabletops(truth):
    frames = [Camera(sensor=truth).render(make_scene(n, 8), seed=n)[0] for n in range(1000, 1004)]
    found = measure(frames)
    close = {"noise": 0.1, "grain": 0.15, "quantisation": 0.05, "color_noise": 0.1}
    rough = dict.fromkeys(("baseline", "flying_pixels", "holes"), 0.35)
    for name, error in (close | rough).items():
        assert found[name] == pytest.approx(getattr(truth, name), rel=error), name
    # Both edges of a thin rim lie in one gap.
    assert truth.edge_holes <= found["edge_holes"] <= truth.edge_holes + 1.2


def test_a_fit_recovers_flicker_and_the_holes_of_dark_and_shiny_surfaces():
    truth = SensorModel(dark_holes=0.2, shiny_holes=0.1, flicker=0.01)
    frames = (Frame.from_rgbd(*board(truth, seed)[::-1], K) for seed in range(4 * MAX_FRAMES))
    found = measure(frames)
    for name in ("dark_holes", "shiny_holes", "flicker"):
        assert found[name] == pytest.approx(getattr(truth, name), rel=0.35), name


def test_what_no_recording_shows_is_assumed_and_projectors_do_not_cancel():
    model, assumed = combine([{"baseline": x} for x in (0.05, -0.07, 0.06)] + [{"noise": 0.004}])
    assert model == replace(TYPICAL, baseline=0.06, noise=0.004)
    assert set(assumed) == set(RANGES) - {"baseline", "noise"}


def test_leo_fit_turns_a_bag_into_a_file_and_replaces_none_unasked(tmp_path, capsys):
    bag, out = tmp_path / "bag", tmp_path / "mine.yaml"
    with Recorder(bag) as recorder:
        for seed in range(2):
            recorder.write(
                Camera(sensor=TYPICAL).render(demo_scene(), stamp=seed + 1, seed=seed)[0]
            )
    assert main(["fit", str(bag), "--out", str(out), "--json"]) == 0
    value = json.loads(capsys.readouterr().out)
    assert asdict(load_sensor(out)) == value["sensor"] and {*value["assumed"]} > UNSEEN
    assert value["sensor"]["noise"] == pytest.approx(TYPICAL.noise, rel=0.15)
    assert "delay: 0.02  # assumed" in out.read_text()
    out.write_text("mine")
    assert main(["fit", str(bag), "--out", str(out)]) == 2 and out.read_text() == "mine"


def test_a_lidar_scan_is_refused(shared_data, capsys):
    assert main(["fit", str(shared_data / "clouds" / "nebula_vlp16.pcd")]) == 2
    assert "no frame is a depth image" in capsys.readouterr().err


def test_the_shipped_model_is_the_fit_of_the_public_frames(shared_data, capsys):
    assert main(["fit", *(str(shared_data / name) for name in REAL.split()), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["sensor"]
    assert found == pytest.approx(asdict(load_sensor("real")), rel=0.1)


def test_a_file_gives_back_its_model(tmp_path):
    model = replace(TYPICAL, holes=1e-05, baseline=-0.05, color_noise=10, delay=0, unit=7)
    (tmp_path / "a.yaml").write_text(as_yaml(model))
    assert load_sensor(tmp_path / "a.yaml") == model


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("noyse: 0.001", "Did you mean 'noise'"),
        ("noise: 2", "'noise' must be from 0 to 0.1"),
        ("noise: 2 mm", "must be a number"),
        ("holes: .nan", "must be a number"),
        ("version: 2", "version"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_sensor(tmp_path / "a.yaml")


def test_a_launch_gives_the_model_to_a_simulator_and_to_nothing_else():
    for simulated in ({"camera": "sim"}, {"base": "sim"}):
        assert describe(simulated | {"sensor": "real"})[-1].parameters["sensor"] == "real"
    with pytest.raises(InputError, match="Did you mean 'real'"):
        describe({"camera": "sim", "sensor": "reel"})
    with pytest.raises(InputError, match="simulated camera"):
        describe({"sensor": "real"})
