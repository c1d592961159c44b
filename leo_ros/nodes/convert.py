"""leo_ros's types to ROS messages and back."""

from __future__ import annotations

import array
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import Header

from leo_ros import msg
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import GLIMPSE, Scene, SceneObject
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.messages import seconds
from leo_ros.sensors.transforms import pose_matrix
from leo_ros.skills.arm import Code, Failure

_RENAMED = {Code.DONE: "OK", Code.CANCELLED: "CANCELED", Code.BAD_INSTRUCTION: "INVALID_INPUT"}
STATUS = {code: getattr(msg.Status, _RENAMED.get(code, code.name)) for code in Code}


def header(stamp: float | None, frame_id: str) -> Header:
    whole, nanoseconds = divmod(round((stamp or 0) * 1e9), 10**9)
    return Header(stamp=Time(sec=whole, nanosec=nanoseconds), frame_id=frame_id)


def stamp_seconds(stamp: Time) -> float:
    return float(stamp.sec + stamp.nanosec * 1e-9)


def vector(kind: Any, values: Iterable[float]) -> Any:
    """A Point, Vector3 or Quaternion. Humble takes only Python's own floats."""
    return kind(**dict(zip("xyzw", map(float, values), strict=False)))


def numbers(message: Any) -> np.ndarray:
    """The reverse of `vector`."""
    return np.array([getattr(message, name) for name in "xyzw" if hasattr(message, name)])


def pose(position: Iterable[float], orientation: Iterable[float]) -> Pose:
    return Pose(position=vector(Point, position), orientation=vector(Quaternion, orientation))


def matrix_to_pose(matrix: np.ndarray) -> Pose:
    return pose(matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_quat())


def image(pixels: np.ndarray, encoding: str, stamped: Header) -> Image:
    return Image(
        header=stamped,
        height=pixels.shape[0],
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=int(sys.byteorder == "big"),
        step=pixels[0].nbytes,
        data=array.array("B", pixels.tobytes()),
    )


def camera_info(K: np.ndarray, shape: tuple[int, ...], stamped: Header) -> CameraInfo:
    return CameraInfo(
        header=stamped,
        height=shape[0],
        width=shape[1],
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=K.ravel().tolist(),
        r=np.eye(3).ravel().tolist(),
        p=(K @ np.eye(3, 4)).ravel().tolist(),
    )


def point_cloud(frame: Frame, stamped: Header) -> PointCloud2:
    names, columns = ["x", "y", "z"], [frame.xyz.astype("<f4").view("<u4")]
    if frame.rgb is not None:
        names.append("rgb")
        columns.append((frame.rgb @ [1 << 16, 1 << 8, 1]).astype("<u4")[..., None])
    height, width = (1, *frame.shape)[-2:]
    return PointCloud2(
        header=stamped,
        height=height,
        width=width,
        fields=[
            PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
            for index, name in enumerate(names)
        ],
        point_step=4 * len(names),
        row_step=4 * len(names) * width,
        data=array.array("B", np.concatenate(columns, axis=-1).tobytes()),
    )


def transform(matrix: np.ndarray, stamped: Header, child: str) -> TransformStamped:
    link, at = TransformStamped(header=stamped, child_frame_id=child), matrix_to_pose(matrix)
    link.transform.translation = vector(Vector3, matrix[:3, 3])
    link.transform.rotation = at.orientation
    return link


def object_to_message(thing: SceneObject) -> Any:
    return msg.SceneObject(
        id=int(thing.id),
        label=thing.label,
        color=thing.color,
        pose=pose(thing.center, thing.orientation),
        size=vector(Vector3, thing.size),
        points=flat("f", thing.points),
        colors=flat("B", thing.colors),
        embedding=flat("f", thing.embedding),
    )


def object_from_message(thing: Any) -> SceneObject:
    return SceneObject(
        id=thing.id,
        center=numbers(thing.pose.position),
        size=numbers(thing.size),
        orientation=numbers(thing.pose.orientation),
        points=np.array(thing.points, np.float32).reshape(-1, 3),
        colors=np.array(thing.colors, np.uint8).reshape(-1, 3) if thing.colors else None,
        label=thing.label,
        color=thing.color,
        embedding=np.array(thing.embedding, np.float32) if thing.embedding else None,
    )


def scene_to_message(scene: Scene, relations: bool = True) -> Any:
    return msg.Scene(
        header=header(scene.stamp, scene.frame_id),
        viewpoint=matrix_to_pose(scene.viewpoint),
        objects=[object_to_message(thing) for thing in scene.objects],
        glimpse=flat("B", scene.glimpse),
        relations=[
            msg.Relation(object_id=int(thing), relation=relation, landmark_id=int(landmark))
            for thing, relation, landmark in (SceneGraph(scene).edges() if relations else ())
        ],
    )


def scene_from_message(message: Any) -> Scene:
    objects, at = tuple(map(object_from_message, message.objects)), message.viewpoint
    viewpoint = pose_matrix(numbers(at.position), numbers(at.orientation))
    glimpse = np.array(message.glimpse, np.uint8).reshape(*GLIMPSE, 4) if message.glimpse else None
    return Scene(objects, viewpoint, seconds(message), message.header.frame_id, glimpse)


def status(code: Code, message: str = "") -> Any:
    return msg.Status(code=STATUS[code], message=message)


def require(reply: Any) -> Any:
    """The reply, if its status is a success. Else raises that as a Failure."""
    code = next(code for code in Code if STATUS[code] == reply.status.code)
    if code not in (Code.DONE, Code.PLANNED):
        raise Failure(code, reply.status.message)
    return reply


def flat(code: str, values: np.ndarray | None) -> array.array[Any]:
    return array.array(code, b"" if values is None else values.astype(code).tobytes())
