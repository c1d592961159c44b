import json
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

from leo_ros import InputError, read

PCD = """# .PCD v0.7
VERSION 0.7
FIELDS x y z rgb
SIZE 4 4 4 4
TYPE F F F U
COUNT 1 1 1 1
WIDTH 2
HEIGHT 1
POINTS 2
DATA ascii
0.5 0 1 16711680
0 -0.25 2 255
"""
PLY = """ply
format ascii 1.0
element vertex 2
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
end_header
0.5 0 1 255 0 0
0 -0.25 2 0 0 255
"""


def write_folder(folder, millimetres=1500, **changes):
    folder.mkdir()
    Image.fromarray(np.full((6, 8), millimetres, np.uint16)).save(folder / "depth.png")
    Image.new("RGB", (8, 6), (200, 10, 20)).save(folder / "color.png")
    meta = {"fx": 9, "fy": 9, "cx": 4, "cy": 3, "width": 8, "height": 6, **changes}
    (folder / "frame.json").write_text(json.dumps(meta), "utf-8-sig")
    return folder


def test_a_folder_of_frames_is_read_in_numeric_order(tmp_path):
    for number in (10, 2, 1):
        write_folder(tmp_path / f"frame{number}", 100 * number, camera_to_world=np.eye(4).tolist())
    frames = list(read(tmp_path))
    assert [frame.depth[0, 0] for frame in frames] == pytest.approx([0.1, 0.2, 1.0])
    assert frames[0].colors[0].tolist() == [200, 10, 20]
    assert frames[0].frame_id == "world"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fx": 0}, "intrinsics"),
        ({"fy": None}, "no number is given for fy"),
        ({"width": 640}, "frame.json says 640x6"),
        ({"millimetres": 0}, "no valid reading"),
    ],
)
def test_bad_frame_folders_are_refused(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        next(read(write_folder(tmp_path / "frame", **changes)))


@pytest.mark.parametrize("name", ["depth.png", "color.png", "frame.json"])
def test_a_truncated_file_is_named(tmp_path, name):
    path = write_folder(tmp_path / "frame") / name
    path.write_bytes(path.read_bytes()[:45])
    with pytest.raises(InputError, match=name):
        next(read(path.parent))


def test_what_is_no_recording_is_refused_at_once(tmp_path):
    for path, cause in ((tmp_path / "absent", "no such file"), (tmp_path, "expected a frame")):
        with pytest.raises(InputError, match=cause):
            read(path)


@pytest.mark.parametrize(("name", "text"), [("a.pcd", PCD), ("a.PLY", PLY)], ids=["pcd", "ply"])
class TestTextClouds:
    @pytest.mark.parametrize("ending", ["\n", "\r\n", " \n"])
    def test_points_and_colours(self, tmp_path, name, text, ending):
        (tmp_path / name).write_bytes(text.replace("\n", ending).encode())
        (frame,) = read(tmp_path / name)
        assert frame.points.tolist() == [[0.5, 0, 1], [0, -0.25, 2]]
        assert frame.colors.tolist() == [[255, 0, 0], [0, 0, 255]]

    @pytest.mark.parametrize("cut", [4, 14, 18, 150])
    def test_truncation(self, tmp_path, name, text, cut):
        (tmp_path / name).write_text(text[: -cut - 1])
        with pytest.raises(InputError, match="truncated"):
            next(read(tmp_path / name))

    def test_a_huge_count_is_refused_unread(self, tmp_path, name, text):
        (tmp_path / name).write_text(text.replace(" 2\n", " 9000000000\n"))
        with pytest.raises(InputError, match="limit"):
            next(read(tmp_path / name))


def test_colour_that_is_declared_a_float_and_printed_as_an_integer(tmp_path):
    (tmp_path / "a.pcd").write_text(PCD.replace("F F F U", "F F F F"))
    assert next(read(tmp_path / "a.pcd")).colors.tolist() == [[255, 0, 0], [0, 0, 255]]


def test_a_binary_mesh_with_mixed_faces_and_deep_colour(tmp_path):
    faces = "element face 2\nproperty list uchar uchar vertex_indices\nend_header\n"
    header = PLY.partition("end_header")[0].replace("ascii", "binary_big_endian")
    body = struct.pack(">3f3H", 0, 2, 3, 65535, 0, 256) * 2 + bytes([3, 0, 1, 0, 4, 0, 1, 0, 1, 10])
    (tmp_path / "a.ply").write_bytes((header.replace("uchar", "ushort") + faces).encode() + body)
    (frame,) = read(tmp_path / "a.ply")
    assert (frame.points.tolist(), frame.colors.tolist()) == ([[0, 2, 3]] * 2, [[255, 0, 1]] * 2)


REAL_CLOUDS = {
    "bunny.pcd": (397,),
    "capture0001.pcd": (480, 640),
    "colored_cloud.pcd": (1000,),
    "lamppost.pcd": (1771,),
    "milk.pcd": (12575,),
    "milk_cartoon_all_small_clorox.pcd": (480, 640),
    "mosd_test43.pcd": (170986,),
    "nebula_vlp16.pcd": (14831,),
    "small_gicp_source.ply": (69792,),
}


@pytest.mark.parametrize("name", REAL_CLOUDS)
def test_real_clouds_agree_with_open3d(shared_data, tmp_path, name):
    open3d = pytest.importorskip("open3d")
    path = shared_data / "clouds" / name
    (frame,) = read(path)
    expected = open3d.io.read_point_cloud(str(path), remove_nan_points=True)
    assert frame.shape == REAL_CLOUDS[name]
    np.testing.assert_allclose(frame.points, expected.points, atol=1e-6)
    assert (frame.colors is not None) == expected.has_colors()
    if expected.has_colors():
        np.testing.assert_allclose(frame.colors / 255, expected.colors, atol=1e-6)

    cut = shutil.copyfile(path, tmp_path / name)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated"):
        next(read(cut))


def test_a_real_cloud_in_other_units_is_refused(shared_data):
    with pytest.raises(InputError, match="cannot be metres"):
        next(read(shared_data / "clouds" / "region_growing_tutorial.pcd"))
