"""sensor_msgs to arrays. Only field names are used, so rclpy's and rosbags' classes both work."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors import checks, pictures, rvl
from leo_ros.sensors.cloud_files import Cloud, from_records

LAYOUTS = {
    "mono8": ("u1", 1), "8UC1": ("u1", 1), "mono16": ("u2", 1), "16UC1": ("u2", 1),
    "32SC1": ("i4", 1), "32FC1": ("f4", 1), "64FC1": ("f8", 1),
    "rgb8": ("u1", 3), "bgr8": ("u1", 3), "rgba8": ("u1", 4), "bgra8": ("u1", 4),
    "yuv422": ("u1", 2), "uyvy": ("u1", 2), "yuv422_yuy2": ("u1", 2), "yuyv": ("u1", 2),
    "8UC3": ("u1", 3), "8UC4": ("u1", 4), "bayer_rggb8": ("u1", 1), "bayer_bggr8": ("u1", 1),
    "bayer_gbrg8": ("u1", 1), "bayer_grbg8": ("u1", 1),
}  # fmt: skip
"""Sample type and channel count of each encoding."""
TO_RGB = {
    "rgb8": None,
    "bgr8": cv2.COLOR_BGR2RGB,
    "rgba8": cv2.COLOR_RGBA2RGB,
    "bgra8": cv2.COLOR_BGRA2RGB,
    "mono8": cv2.COLOR_GRAY2RGB,
    "8UC1": cv2.COLOR_GRAY2RGB,
    "yuv422": cv2.COLOR_YUV2RGB_UYVY,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuv422_yuy2": cv2.COLOR_YUV2RGB_YUY2,
    "yuyv": cv2.COLOR_YUV2RGB_YUY2,
    "8UC3": cv2.COLOR_BGR2RGB,  # What cv_bridge calls an OpenCV image that it is not told about.
    "8UC4": cv2.COLOR_BGRA2RGB,
    # OpenCV names a mosaic by its second row and column.
    "bayer_rggb8": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr8": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg8": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg8": cv2.COLOR_BayerGB2RGB,
}
UNITS_PER_METRE = {"16UC1": 1000, "mono16": 1000, "32FC1": 1, "64FC1": 1}
"""REP 118."""
MASK_ENCODINGS = ("mono8", "8UC1", "mono16", "16UC1", "32SC1")
FIELD_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"], 1))


def seconds(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def frame_name(message: Any) -> str:
    """Without the leading slash that ROS 1 allowed."""
    return str(message.header.frame_id).lstrip("/")


def encoding(image: Any) -> str:
    """Of an Image, or of what a CompressedImage held before compression."""
    return str(image.format.split(";")[0] if _is_compressed(image) else image.encoding).strip()


def is_color(image: Any) -> bool:
    name = encoding(image)
    return name.startswith("bayer") or LAYOUTS.get(name, ("", 3))[1] > 1


def calibration(info: Any) -> tuple[Any, Any, Any]:
    """K, P and D of a CameraInfo of ROS 1 or 2."""
    return (info.k, info.p, info.d) if hasattr(info, "k") else (info.K, info.P, info.D)


def color(image: Any) -> np.ndarray:
    """(H, W, 3) RGB."""
    if _is_compressed(image):
        if (name := encoding(image)).startswith("bayer") and name in TO_RGB:
            return _to_rgb(pictures.decode(image.data, "L"), name)
        # OpenCV takes any three channels for BGR, so RGB that it was handed is stored swapped.
        return pictures.decode(image.data, "RGB")[
            ..., :: -1 if "compressed rgb" in image.format else 1
        ]
    pixels = _pixels(image, tuple(TO_RGB), "colour")
    if pixels.shape[2:] == (2,) and image.width % 2:
        raise InputError(f"a {image.encoding} image cannot have the odd width {image.width}")
    return _to_rgb(pixels, image.encoding)


def depth(image: Any) -> np.ndarray:
    """(H, W) float32 metres. A pixel without a reading is 0, NaN or infinite."""
    if _is_compressed(image):
        return _compressed_depth(image)
    pixels = _pixels(image, tuple(UNITS_PER_METRE), "depth")
    return np.divide(pixels, UNITS_PER_METRE[image.encoding], dtype=np.float32)


def mask(image: Any) -> np.ndarray:
    """(H, W) int32."""
    return _pixels(image, MASK_ENCODINGS, "mask").astype(np.int32)


def cloud(message: Any) -> Cloud:
    """(H, W, 3) points and, if there are any, colours."""
    _check_size(message, message.row_step, message.point_step, "cloud")
    order = ">" if message.is_bigendian else "<"
    fields = {field.name: field for field in message.fields if field.datatype in FIELD_TYPES}
    formats = [np.dtype(order + FIELD_TYPES[field.datatype]) for field in fields.values()]
    offsets, step = [field.offset for field in fields.values()], message.point_step
    # NumPy's own check overflows near 2**31, and the process then reads outside the message.
    if any(at + kind.itemsize > step for at, kind in zip(offsets, formats, strict=True)):
        raise InputError(f"the cloud's fields do not fit its point_step of {step}")
    dtype = np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": step})
    shape, strides = (message.height, message.width), (message.row_step, step)
    return from_records(np.ndarray(shape, dtype, message.data, strides=strides))


def _to_rgb(pixels: np.ndarray, name: str) -> np.ndarray:
    conversion = TO_RGB[name]
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _is_compressed(image: Any) -> bool:
    return hasattr(image, "format")


def _pixels(image: Any, accepted: tuple[str, ...], what: str) -> np.ndarray:
    if image.encoding not in accepted:
        raise InputError(
            f"unknown {what} encoding {image.encoding[:40]!r}; known are {', '.join(accepted)}"
        )
    kind, channels = LAYOUTS[image.encoding]
    dtype = np.dtype((">" if image.is_bigendian else "<") + kind)
    pixel = channels * dtype.itemsize
    _check_size(image, image.step, pixel, f"{what} image")
    shape, strides = (image.height, image.width, channels), (image.step, pixel, dtype.itemsize)
    pixels: np.ndarray = np.ndarray(shape, dtype, image.data, strides=strides)
    return pixels[..., 0] if channels == 1 else pixels


def _check_size(message: Any, row_bytes: int, item_bytes: int, what: str) -> None:
    width, height = message.width, message.height
    if width * height == 0:
        raise InputError(f"the {what} is empty")
    checks.size(width * height, f"the {what}")
    needed = (height - 1) * row_bytes + width * item_bytes
    if len(message.data) < needed or (height > 1 and row_bytes < width * item_bytes):
        raise InputError(
            f"the {what} is truncated or mislabelled: {len(message.data)} bytes, in rows of "
            f"{row_bytes}, cannot hold {width}x{height} items of {item_bytes} bytes"
        )


def _compressed_depth(image: Any) -> np.ndarray:
    """A 16-bit PNG or RVL. compressedDepth puts 12 bytes first, and stores a float's inverse."""
    has_header = "compressedDepth" in image.format
    inverse = has_header and encoding(image) == "32FC1"
    data = memoryview(image.data)[12 * has_header :]
    values = rvl.decode(data) if "rvl" in image.format else pictures.decode(data)
    if values.ndim != 2 or values.dtype.itemsize == 1:
        raise InputError(f"depth in the format {image.format[:40]!r} has no 16-bit values")
    if not inverse:
        return np.divide(values, 1000, dtype=np.float32)
    _, a, b = struct.unpack_from("<iff", image.data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, a / (values - np.float32(b)), 0).astype(np.float32)
