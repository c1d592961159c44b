import struct
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import cv2
import numpy as np
import pytest
import sensor_messages as build
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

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


def rvl_message(values):
    """The paper's encoder, written out slowly."""
    numbers, previous, rest = [], 0, values.ravel().tolist()
    while rest:
        holes = len(list(takewhile(lambda value: not value, rest)))
        run = list(takewhile(bool, rest[holes:]))
        numbers += [holes, len(run)]
        for value in run:
            step, previous = value - previous, value
            numbers.append(2 * step if step >= 0 else -2 * step - 1)
        rest = rest[holes + len(run) :]
    digits = "".join(
        f"{int(digit) + 8 * (place < len(f'{number:o}')):x}"
        for number in numbers
        for place, digit in enumerate(reversed(f"{number:o}"), 1)
    )
    words = [int(digits[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(digits), 8)]
    data = np.array([0, 0, 0, *values.shape[::-1], *words], "<u4").view(np.uint8)
    return replace(build.compressed(values, "16UC1; compressedDepth rvl"), data=data)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    arrays(np.uint16, (3, 5), elements=st.just(0) | st.integers(0, 65535)), st.binary(max_size=40)
)
def test_rvl_depth(values, noise):
    message = rvl_message(values)
    assert (np.rint(1000 * messages.depth(message)) == values).all()
    with suppress(InputError):
        garbled = np.r_[message.data[:20], np.frombuffer(noise, np.uint8)]
        assert messages.depth(replace(message, data=garbled)).shape == (3, 5)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_colour(pattern):
    cell = np.array([{"r": 200, "g": 100, "b": 20}[letter] for letter in pattern], np.uint8)
    mosaic, name = np.tile(cell.reshape(2, 2), (4, 4)), f"bayer_{pattern}8"
    for message in (
        build.image(mosaic, name),
        build.compressed(mosaic, f"{name}; png compressed "),
    ):
        assert (messages.color(message) == (200, 100, 20)).all()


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
