import sqlite3
from contextlib import closing

import numpy as np
import pytest
import sensor_messages as build
from rosbags.highlevel import AnyReader

from leo_ros import InputError, read
from leo_ros.sensors import messages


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
