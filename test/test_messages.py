import struct
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import sensor_messages as build
from hypothesis import given, settings
from hypothesis import strategies as st

from leo_ros import Frame, InputError
from leo_ros.sensors import messages

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (6, 8, 3), np.uint8)
MILLIMETRES = RNG.integers(300, 5000, (6, 8), np.uint16)
XYZ = RNG.uniform(0.1, 1, (6, 8, 3)).astype(np.float32)


@pytest.mark.parametrize(
    ("pixels", "encoding"),
    [
        (MILLIMETRES, "16UC1"),
        (MILLIMETRES, "mono16"),
        (MILLIMETRES.astype(">u2"), "16UC1"),
        ((MILLIMETRES / 1000).astype("f4"), "32FC1"),
    ],
)
@pytest.mark.parametrize("padding", [0, 3])
def test_depth_units_come_from_the_encoding(pixels, encoding, padding):
    depth = messages.depth(build.image(pixels, encoding, padding=padding))
    np.testing.assert_allclose(depth, MILLIMETRES / 1000, rtol=1e-6)


@pytest.mark.parametrize(
    ("order", "encoding"),
    [([0, 1, 2], "rgb8"), ([2, 1, 0], "bgr8"), ([0, 1, 2, 0], "rgba8"), ([2, 1, 0, 0], "bgra8")],
)
def test_colour_encodings_with_and_without_alpha(order, encoding):
    assert (messages.color(build.image(RGB[..., order], encoding, padding=5)) == RGB).all()


def test_compressed_float_depth_is_inverted():
    a, b = 10100.0, -1009.0
    metres = MILLIMETRES / 1000
    _, png = cv2.imencode(".png", np.rint(a / metres + b).astype(np.uint16))
    message = build.make(
        "sensor_msgs/CompressedImage",
        header=build.header(1, "optical"),
        format="32FC1; compressedDepth png",
        data=np.frombuffer(struct.pack("<iff", 0, a, b) + png.tobytes(), np.uint8),
    )
    np.testing.assert_allclose(messages.depth(message), metres, atol=0.002)
    with pytest.raises(InputError, match="truncated"):
        messages.depth(replace(message, data=message.data[:70]))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("shape", [(6, 8), (48,)], ids=["organised", "height-1"])
def test_clouds(shape, order):
    xyz, rgb = XYZ.reshape(*shape, 3), RGB.reshape(*shape, 3)
    frame = Frame.from_cloud(*messages.cloud(build.cloud(xyz, rgb, order=order)))
    assert frame.shape == shape
    assert (frame.xyz == xyz).all() and (frame.rgb == rgb).all()
    assert messages.cloud(build.cloud(xyz))[1] is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"encoding": "bayer_rggb8"}, "unknown depth encoding 'bayer_rggb8'"),
        ({"encoding": "32FC1"}, "truncated or mislabelled"),
        ({"height": 7}, "truncated"),
        ({"width": 0}, "empty"),
        ({"width": 2**31, "height": 2**31}, "limit"),
    ],
)
def test_bad_depth_messages(changes, cause):
    with pytest.raises(InputError, match=cause):
        messages.depth(replace(build.image(MILLIMETRES, "16UC1"), **changes))


SIZES = st.integers(0, 40) | st.integers(0, 2**32 - 1)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(SIZES, SIZES, SIZES, SIZES, SIZES, st.sampled_from(list(messages.LAYOUTS)))
def test_any_header_gives_the_stated_size_or_an_input_error(height, width, row, item, at, encoding):
    image = replace(build.image(RGB, encoding), height=height, width=width, step=row)
    cloud = replace(build.cloud(XYZ), height=height, width=width, row_step=row, point_step=item)
    cloud.fields[0].offset = at
    for decode, message in (
        (messages.color, image),
        (messages.depth, image),
        (messages.mask, image),
        (lambda message: messages.cloud(message)[0], cloud),
    ):
        try:
            decoded = decode(message)
        except InputError:
            continue
        assert decoded.shape[:2] == (height, width)


def test_decoding_needs_neither_ros_nor_cv_bridge_nor_torch():
    code = (
        "import sys, leo_ros.sensors.bags, leo_ros.sensors.files;"
        "assert not {'cv_bridge', 'rclpy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
