"""Parts to ROS messages and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Vector3

from leo_ros import msg
from leo_ros.nodes import convert
from leo_ros.nodes.arm_messages import pose_from_message, pose_to_message
from leo_ros.perception.oriented import Box
from leo_ros.perception.parts import Joint, Part
from leo_ros.skills.geometry import to_matrix


def write(parts: Sequence[Part]) -> list[Any]:
    indices = {id(part): index for index, part in enumerate(parts)}
    return [_write(part, indices.get(id(part.parent), -1)) for part in parts]


def read(messages: Sequence[Any]) -> list[Part]:
    parts = [_read(message) for message in messages]
    return [
        part if message.parent < 0 else replace(part, parent=parts[message.parent])
        for part, message in zip(parts, messages, strict=True)
    ]


def _write(part: Part, parent: int) -> Any:
    message = msg.Part(
        label=part.label,
        category=part.category,
        color=part.color,
        score=float(part.score),
        object_id=int(part.object_id),
        parent=parent,
        corners=[convert.vector(Point, corner) for corner in part.corners],
        pose=pose_to_message(part.pose),
        size=convert.vector(Vector3, part.size),
        up=convert.vector(Vector3, part.up),
        motion=part.motion,
        axis=convert.vector(Vector3, part.axis),
        pivot=convert.vector(Point, part.box.center if part.pivot is None else part.pivot),
        opened=float(part.joint.opened),
    )
    if part.grasp is not None:
        message.has_grasp, message.grasp = True, pose_to_message(part.grasp)
    return message


def _read(message: Any) -> Part:
    matrix = to_matrix(pose_from_message(message.pose))
    axis = np.zeros(3) if message.motion == "fixed" else convert.numbers(message.axis)
    return Part(
        message.category,
        Box(matrix[:3, 3], matrix[:3, :3], convert.numbers(message.size)),
        Joint(message.motion, axis, convert.numbers(message.pivot), message.opened),
        score=message.score,
        color=message.color,
        up=convert.numbers(message.up),
        object_id=message.object_id,
        grasp=pose_from_message(message.grasp) if message.has_grasp else None,
    )
