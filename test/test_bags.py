import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
import sensor_messages as build
from rosbags import rosbag1
from rosbags.highlevel import AnyReader

from leo_ros import Frame, InputError, read
from leo_ros.sensors import messages
from leo_ros.sensors.bags import typestore
from leo_ros.sensors.cameras import PRESETS, topics
from leo_ros.sensors.discovery import Choice
from leo_ros.sensors.playback import Playback
from leo_ros.sensors.recorder import Recorder
from leo_ros.sensors.transforms import pose_matrix


def recording(prefix="/camera"):
    """/tf starts after the first frame, and /tf_static comes last."""
    records = [(f"{prefix}/{role}/camera_info", build.info()) for role in ("color", "depth")]
    for t in range(1, 5):
        depth = np.full(build.SHAPE, 500 * t, np.uint16)
        rgb = np.full((*build.SHAPE, 3), t, np.uint8)
        records += [
            (f"{prefix}/depth/image_raw", build.image(depth, "16UC1", t)),
            (f"{prefix}/ir/image_raw", build.image(depth, "mono16", t)),
            (f"{prefix}/color/image_raw", build.image(rgb, "rgb8", t + 0.01)),
            ("/tf", build.tf("odom", "base_link", (t + 0.5, 0, 0), stamp=t + 0.5)),
        ]
    return [*records, ("/tf_static", build.tf("base_link", "optical", (0, 0, 1)))]


def assert_posed(path):
    frames = list(read(path))
    assert [frame.stamp for frame in frames] == [2, 3, 4]
    for frame in frames:
        assert frame.frame_id == "odom"
        assert frame.camera_to_world[:3, 3] == pytest.approx([frame.stamp, 0, 1])
        assert (frame.depth == frame.stamp / 2).all() and (frame.rgb == frame.stamp).all()


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_a_bag_and_its_bare_file_give_posed_frames(tmp_path, storage):
    bag = build.write_bag(tmp_path / "bag", recording(), storage)
    assert_posed(bag)
    (file,) = bag.glob("bag*")
    assert_posed(file)
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(InputError, match="truncated"):
        list(read(bag))


def test_a_bag_without_type_definitions(tmp_path):
    bag = build.write_bag(tmp_path / "bag", recording(), "SQLITE3")
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert_posed(bag)


def test_clouds_with_no_usable_transform_stay_in_the_sensors_frame(tmp_path):
    records = [("/tf", build.tf("odom", "lidar", stamp=50))]
    records += [("/points", build.cloud(np.ones((4, 3)), stamp=t, frame="lidar")) for t in (1, 2)]
    frames = list(read(build.write_bag(tmp_path / "bag", records)))
    assert [(frame.frame_id, frame.camera_to_world) for frame in frames] == [("lidar", None)] * 2


def test_two_cameras_are_listed(tmp_path):
    bag = build.write_bag(tmp_path / "bag", recording("/head") + recording("/wrist"))
    with pytest.raises(InputError, match="/head/depth/image_raw, /wrist/depth/image_raw"):
        next(read(bag))
    with Playback(bag, Choice("wrist/depth/image_raw")) as playback:
        assert playback.bag.topics.color == "/wrist/color/image_raw"
    assert next(read(bag, depth_topic="/head/depth/image_raw", color_topic="none")).rgb is None
    with pytest.raises(InputError, match="Did you mean /head/depth/image_raw"):
        next(read(bag, depth_topic="/head/dept/image_raw"))


def test_a_world_that_was_asked_for_is_never_replaced(tmp_path):
    bag = build.write_bag(tmp_path / "bag", recording())
    assert next(read(bag, world_frame="base_link")).camera_to_world[2, 3] == 1
    with pytest.raises(InputError, match="missing transform from 'optical' to 'map'"):
        next(read(bag, world_frame="map"))


DEPTH, RED = np.full(build.SHAPE, 900, np.uint16), np.full((*build.SHAPE, 3), (200, 0, 0), "u1")


def found(tmp_path, records):
    with Playback(build.write_bag(tmp_path / "bag", records)) as playback:
        ((_, frame, *_),) = playback
    assert frame.depth == pytest.approx(0.9) and (frame.rgb == RED).all()
    return playback.bag.topics


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "cloud"])
def test_every_drivers_topics_are_found(tmp_path, preset):
    wanted = topics(preset, f"/robot/{PRESETS[preset][0]}")
    images = {"depth": build.image(DEPTH, "16UC1"), "color": build.image(RED, "rgb8")}
    records = [(name, images.get(role, build.info())) for role, name in wanted.names.items()]
    records += [
        (f"{wanted.depth}/compressedDepth", build.compressed(DEPTH, "16UC1; compressedDepth")),
        (f"{wanted.color}/compressed", build.compressed(RED, "rgb8; png compressed bgr8")),
        ("/robot/detections/image", build.image(0 * RED, "rgb8", frame="")),
        ("/robot/points", build.cloud(np.ones((4, 3)))),
    ]
    assert found(tmp_path, records) == wanted


def test_compressed_topics_alone_with_one_camera_info(tmp_path):
    records = [
        ("/cam/aligned/image/compressedDepth", build.compressed(DEPTH, "16UC1; compressedDepth")),
        ("/cam/rgb/image/compressed", build.compressed(RED[..., ::-1], "png")),
        ("/cam/info", build.info()),
    ]
    assert found(tmp_path, records).depth_info == "/cam/info"


def test_the_aligned_depth_of_a_camera_is_preferred(tmp_path):
    records = [("/cam/color/camera_info", build.info())]
    records += [("/cam/color/image_raw", build.image(RED, "rgb8"))]
    for name, frame in (("depth", "other"), ("aligned_depth_to_color", "optical")):
        records += [(f"/cam/{name}/camera_info", build.info(frame=frame))]
        records += [(f"/cam/{name}/image_raw", build.image(DEPTH, "16UC1", frame=frame))]
    assert "aligned" in found(tmp_path, records).depth


@pytest.fixture
def stream(tmp_path):
    """30 Hz with jitter. The calibration and the static transform come once, at the start."""
    records = [("/tf_static", build.tf("base_link", "optical", (0, 0, 1)), 100)]
    records += [("/depth/camera_info", build.info(shape=(6, 8)), 100)]
    for n, jitter in enumerate(np.random.default_rng(0).uniform(0, 0.004, 600)):
        t = 100 + n / 30
        records += [("/tf", build.tf("odom", "base_link", (n / 30, 0, 0), stamp=t), t)] * (
            n % 30 == 0
        )
        records += [("/depth/image", build.image(DEPTH[:6, :8], "16UC1", t + jitter), t + 0.01)]
    return build.write_bag(tmp_path / "bag", records)


def test_a_start_offset_keeps_what_was_sent_once_before_it(stream):
    with Playback(stream, start=15.5, end=16.5) as playback:
        played = list(playback)
    assert len(played) == 30 and played[0].time == pytest.approx(15.51)
    assert played[0].frame.camera_to_world[:3, 3] == pytest.approx([15.5, 0, 1], abs=0.005)
    with Playback(stream, start=25) as playback, pytest.raises(InputError, match=r"20\.0 s long"):
        list(playback)


@pytest.mark.parametrize("start", [0, 30])
def test_a_static_transform_that_is_sent_anew_holds_from_then_on(tmp_path, start):
    records = [("/depth/camera_info", build.info(), 1)]
    for t, height in ((1, 1), (5, 2), (40, 0), (50, 3)):
        records += [("/tf_static", build.tf("odom", "optical", (0, 0, height)), t)] * bool(height)
        records += [("/depth/image", build.image(DEPTH, "16UC1", t + 1), t + 1)]
    with Playback(build.write_bag(tmp_path / "bag", records), start=start) as playback:
        heights = [each.frame.camera_to_world[2, 3] for each in playback]
    assert heights == [1, 2, 2, 3][2 * bool(start) :]


def test_thinning_takes_every_third_frame_and_the_last(stream):
    with Playback(stream, end=3.5, rate=10) as playback:
        assert [round(30 * (each.time - 0.01)) for each in playback] == [*range(0, 105, 3), 104]


def test_the_realsense_sdks_depth_unit_and_appended_fields(tmp_path):
    store, sensor = typestore("ros1"), "/device_0/sensor_0"
    unit = build.make("std_msgs/Float32", data=0.00025)
    with rosbag1.Writer(tmp_path / "l515.bag") as writer:
        for topic, message, appended in (
            ("option/Depth Units/value", unit, b""),
            ("Depth_0/info/camera_info", build.info(), b""),
            ("Depth_0/image/data", build.image(4 * DEPTH, "mono16"), bytes(4)),
        ):
            kind = message.__msgtype__
            data = build.STORE.cdr_to_ros1(build.STORE.serialize_cdr(message, kind), kind)
            connection = writer.add_connection(f"{sensor}/{topic}", kind, typestore=store)
            writer.write(connection, 1, bytes(data) + appended)
    assert next(read(tmp_path / "l515.bag")).depth == pytest.approx(0.9)


def test_recorded_frames_come_back_and_no_bag_is_replaced(tmp_path):
    pose = pose_matrix((1, 2, 3), (0.5, -0.5, 0.5, -0.5))
    frame = Frame.from_rgbd(RED, DEPTH / 1000, build.K, pose, stamp=0.0, frame_id="odom")
    with suppress(KeyboardInterrupt), Recorder(tmp_path / "bag") as recorder:
        recorder.write(frame), recorder.write(frame)
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="exists"):
        Recorder(tmp_path / "bag")
    first, second = read(tmp_path / "bag")
    assert (first.stamp, second.stamp, second.frame_id) == (0, pytest.approx(0.1), "odom")
    for name in ("depth", "rgb", "K", "camera_to_world"):
        np.testing.assert_allclose(getattr(second, name), getattr(frame, name), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nebula_vlp16_ros2", "raw lidar packets"),
        ("spot_raw.bag", "no CameraInfo"),
        ("spot_compressed.bag", "no CameraInfo"),
        ("spot_compressedDepth.bag", "no CameraInfo"),
    ],
)
def test_real_bags_without_a_camera_name_the_cause(shared_data, name, cause):
    with pytest.raises(InputError, match=cause):
        next(read(shared_data / "bags" / name))


def test_a_real_ros1_cloud(shared_data):
    (frame,) = read(shared_data / "bags" / "jsk_watercan.bag")
    assert (frame.shape, frame.frame_id) == ((13966,), "ground")
    assert frame.colors.mean(axis=0).argmax() == 1


def test_the_realsense_sdks_depth_is_registered_to_its_colour(shared_data):
    (frame,) = read(shared_data / "bags" / "realsense_depth_color.bag")
    # A yellow bag hangs well before the wall: depth steps down where the colour does.
    assert frame.K[0, 0] == pytest.approx(390, abs=1)
    wall, bag = np.median(frame.depth[148:152, 176:180]), np.median(frame.depth[148:152, 188:192])
    assert wall - bag > 0.2


def test_real_compressed_depth_equals_the_raw(shared_data):
    depths = []
    for name in ("spot_raw", "spot_compressed", "spot_compressedDepth"):
        with AnyReader([shared_data / "bags" / f"{name}.bag"]) as reader:
            connection, _, raw = next(m for m in reader.messages() if "/depth/" in m[0].topic)
            depths.append(messages.depth(reader.deserialize(raw, connection.msgtype)))
    assert depths[0].max() > 1
    np.testing.assert_array_equal(depths[1], depths[0])
    np.testing.assert_array_equal(depths[2], depths[0] * (depths[0] <= 10))
