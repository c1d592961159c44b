"""Builds ROS 2 messages and bags with rosbags, so that the sensor tests need no ROS."""

import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

STORE = get_typestore(Stores.ROS2_JAZZY)
K = np.array([[60.0, 0, 31.5], [0, 60, 23.5], [0, 0, 1]])
SHAPE = (48, 64)


def make(kind, **fields):
    return STORE.types[kind.replace("/", "/msg/")](**fields)


def header(stamp, frame):
    sec, nanosec = divmod(round(stamp * 1e9), 10**9)
    time = make("builtin_interfaces/Time", sec=sec, nanosec=nanosec)
    return make("std_msgs/Header", stamp=time, frame_id=frame)


def image(pixels, encoding, stamp=1.0, frame="optical", padding=0):
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=7)
    return make(
        "sensor_msgs/Image",
        header=header(stamp, frame),
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=int(pixels.dtype.byteorder == ">"),
        step=rows.shape[1],
        data=rows.ravel(),
    )


def compressed(pixels, format, stamp=1.0, frame="optical"):
    """As a PNG, which OpenCV writes from BGR."""
    data = bytes(12 * ("compressedDepth" in format)) + cv2.imencode(".png", pixels)[1].tobytes()
    data = np.frombuffer(data, np.uint8)
    return make(
        "sensor_msgs/CompressedImage", header=header(stamp, frame), format=format, data=data
    )


def info(K=K, shape=SHAPE, frame="optical", d=(), model="plumb_bob", P=None):
    roi = {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False}
    return make(
        "sensor_msgs/CameraInfo",
        header=header(0, frame),
        height=shape[0],
        width=shape[1],
        distortion_model=model,
        d=np.array(d, float),
        k=K.ravel(),
        r=np.eye(3).ravel(),
        p=((K if P is None else P) @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=make("sensor_msgs/RegionOfInterest", **roi),
    )


def cloud(xyz, rgb=None, stamp=1.0, frame="optical", order="<"):
    """Padded to 32 bytes a point, as PCL does."""
    xyz = xyz[None] if xyz.ndim == 2 else xyz
    words = np.zeros((*xyz.shape[:2], 8), order + "u4")
    words[..., :3] = xyz.astype("f4").view("u4")
    offsets = {"x": 0, "y": 4, "z": 8}
    if rgb is not None:
        words[..., 4] = rgb @ [1 << 16, 1 << 8, 1]
        offsets["rgb"] = 16
    return make(
        "sensor_msgs/PointCloud2",
        header=header(stamp, frame),
        height=xyz.shape[0],
        width=xyz.shape[1],
        fields=[
            make("sensor_msgs/PointField", name=name, offset=offset, datatype=7, count=1)
            for name, offset in offsets.items()
        ],
        is_bigendian=order == ">",
        point_step=32,
        row_step=32 * xyz.shape[1],
        data=np.frombuffer(words.tobytes(), np.uint8),
        is_dense=False,
    )


def tf(parent, child, position=(0, 0, 0), rotvec=(0, 0, 0), stamp=0.0):
    quaternion = Rotation.from_rotvec(rotvec).as_quat()
    transform = make(
        "geometry_msgs/Transform",
        translation=make("geometry_msgs/Vector3", **dict(zip("xyz", position, strict=True))),
        rotation=make("geometry_msgs/Quaternion", **dict(zip("xyzw", quaternion, strict=True))),
    )
    stamped = make(
        "geometry_msgs/TransformStamped",
        header=header(stamp, parent),
        child_frame_id=child,
        transform=transform,
    )
    return make("tf2_msgs/TFMessage", transforms=[stamped])


def write_bag(path, records, storage="MCAP"):
    """`records` are (topic, message) in the order of their arrival, and may add its time."""
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        connections = {}
        for index, (topic, message, *time) in enumerate(records):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=STORE)
            at = round(1e9 * time[0]) if time else 10**9 + index
            writer.write(connections[topic], at, STORE.serialize_cdr(message, kind))
    return path
