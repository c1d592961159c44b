"""The types of `skills.arm` to ROS messages and back."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from std_msgs.msg import Header

from leo_ros import msg
from leo_ros.errors import InputError
from leo_ros.nodes import convert
from leo_ros.nodes.settings import TOOLS
from leo_ros.perception.oriented import Pose
from leo_ros.skills.arm import Arm, Leg, Load, Workspace
from leo_ros.skills.manipulation import Action
from leo_ros.skills.tools import Tool


def pose_to_message(pose: Pose) -> Any:
    return convert.pose(pose.position, pose.orientation)


def pose_from_message(message: Any) -> Pose:
    pose = Pose(convert.numbers(message.position), convert.numbers(message.orientation))
    if not (np.isfinite(pose.position).all() and abs(np.linalg.norm(pose.orientation) - 1) < 0.01):
        raise InputError("a pose must be finite, with a unit quaternion")
    return pose


def leg_to_message(leg: Leg) -> Any:
    return msg.Leg(pose=pose_to_message(leg.pose), straight=leg.straight, loaded=leg.loaded)


def leg_from_message(message: Any) -> Leg:
    return Leg(pose_from_message(message.pose), message.straight, message.loaded)


def load_to_message(load: Load | None, header: Header) -> Any:
    if load is None:
        return msg.Load(header=header)
    return msg.Load(
        header=header,
        object=convert.object_to_message(load.item),
        taken_at=pose_to_message(load.taken_at),
        width=float(load.width),
        height=float(load.height),
        others=convert.flat("d", load.others),
        jointed=load.jointed,
    )


def load_from_message(message: Any) -> Load | None:
    if not message.object.id:
        return None
    item, others = convert.object_from_message(message.object), np.reshape(message.others, (-1, 3))
    taken_at = pose_from_message(message.taken_at)
    return Load(item, others, taken_at, message.width, message.height, message.jointed)


def describe_arm(arm: Arm) -> Any:
    """An ArmState with what never changes."""
    return msg.ArmState(
        tool=next(name for name, kind in TOOLS.items() if isinstance(arm.tool, kind)),
        tool_size=[float(value) for value in astuple(arm.tool)],
        workspace_low=convert.vector(Point, arm.workspace.low),
        workspace_high=convert.vector(Point, arm.workspace.high),
    )


def read_arm(state: Any) -> tuple[Tool, str, Workspace]:
    """The reverse of `describe_arm`, and the arm's frame."""
    low, high = (tuple(convert.numbers(p)) for p in (state.workspace_low, state.workspace_high))
    return TOOLS[state.tool](*state.tool_size), state.header.frame_id, Workspace(low, high)


def write_action(message: Any, action: Action, header: Header) -> None:
    """Into a result or a feedback of leo/manipulate."""
    message.primitive = action.primitive
    message.object_id = int(action.object_id)
    message.destination_id = int(action.destination_id or 0)
    message.path = [pose_to_message(pose) for pose in action.path]
    for pose, stamped in ((action.pick, message.pick), (action.place, message.place)):
        if pose is not None:
            stamped.header, stamped.pose = header, pose_to_message(pose)


def read_action(message: Any) -> Action | None:
    if not message.primitive:
        return None
    pick = pose_from_message(message.pick.pose)
    place = pose_from_message(message.place.pose) if message.place.header.frame_id else None
    ids, path = (message.object_id, message.destination_id or None), message.path
    return Action(message.primitive, pick, place, *ids, path=tuple(map(pose_from_message, path)))
