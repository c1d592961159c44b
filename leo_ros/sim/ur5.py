"""A UR5e from its published Denavit-Hartenberg parameters, its tools, and inverse kinematics."""

from __future__ import annotations

from collections.abc import Sequence

import mujoco
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from leo_ros.perception.oriented import Pose
from leo_ros.skills.arm import Code, Failure
from leo_ros.skills.tools import Gripper, Spatula, Tool

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
LINKS = ("shoulder", "upper_arm", "forearm", "wrist_1", "wrist_2", "wrist_3")
"""Each one's frame lies at its far end, as Denavit and Hartenberg have it."""
PARKED = np.array([-1.75, -1.9, 1.3, -0.97, -np.pi / 2, 0.0])
LAG = 0.02
"""Seconds by which a joint's servo trails its command."""
_LINKS = (  # d, a, alpha, radius
    (0.1625, 0.0, np.pi / 2, 0.06),
    (0.0, -0.425, 0.0, 0.05),
    (0.0, -0.3922, 0.0, 0.04),
    (0.1333, 0.0, np.pi / 2, 0.038),
    (0.0997, 0.0, -np.pi / 2, 0.038),
    (0.0996, 0.0, 0.0, 0.034),
)
_TOOL_LENGTH = 0.12
WRIST = _TOOL_LENGTH + _LINKS[-1][0]
"""From the tip to the middle of the wrist."""
_STIFFNESS = 40000
_SQUEEZE = 25
"""Newtons for each finger."""


def numbers(values: ArrayLike) -> str:
    return " ".join(f"{value:.6g}" for value in np.ravel(values))


def describe(tool: Tool) -> str:
    """MJCF sections for the arm. Only the tool collides."""
    xml, link = _tool(tool), 'contype="0" conaffinity="0" rgba=".72 .76 .8 1" density="900"'
    for name, (d, a, alpha, radius) in reversed(list(zip(JOINTS, _LINKS, strict=True))):
        xml = f"""<joint name="{name}" armature="1"/>
            <geom type="sphere" size="{radius * 1.1}" {link}/>
            <geom type="cylinder" size="{radius}" fromto="0 0 0 {a} 0 {d}" {link}/>
            <body pos="{a} 0 {d}" euler="{alpha} 0 0" gravcomp="1">{xml}</body>"""
    fingers = ("left", "right") if isinstance(tool, Gripper) else ()
    return f"""<compiler angle="radian"/>
        <worldbody><body name="arm" euler="0 0 {np.pi}" gravcomp="1">{xml}</body></worldbody>
        {servos(JOINTS, fingers)}"""


def servos(joints: Sequence[str], fingers: Sequence[str]) -> str:
    """MJCF sections that drive these joints, and two coupled fingers or none."""
    drives = [f'<position joint="{j}" kp="{_STIFFNESS}" kv="{_STIFFNESS * LAG}"/>' for j in joints]
    force = f'kp="8000" forcerange="-{_SQUEEZE} {_SQUEEZE}"'
    drives += [f'<position joint="{finger}" {force}/>' for finger in fingers]
    coupling = '<equality><joint joint1="{}" joint2="{}" solref=".008 1"/></equality>'
    return f"<actuator>{''.join(drives)}</actuator>{coupling.format(*fingers) if fingers else ''}"


def _tool(tool: Tool) -> str:
    end, dark = _TOOL_LENGTH, 'rgba=".2 .2 .22 1" contype="2" conaffinity="1" priority="1"'
    if isinstance(tool, Gripper):
        thick, palm = tool.finger_thickness, (end - tool.depth) / 2
        size = numbers(np.array([tool.finger_width, thick, tool.depth]) / 2)
        parts = f'<geom type="box" size=".018 {tool.opening / 2 + thick} {palm}" pos="0 0 {palm}" '
        parts += f"{dark}/>"
        for side, sign in (("left", 1), ("right", -1)):
            parts += f"""<body pos="0 {sign * thick / 2} {end - tool.depth / 2}" gravcomp="1">
                <joint name="{side}" type="slide" axis="0 {sign} 0" range="0 {tool.opening / 2}"
                    armature="2" damping="150"/>
                <geom type="box" size="{size}" condim="4" friction="1 .01" solimp=".99 .999 .001"
                    {dark}/></body>"""
    elif isinstance(tool, Spatula):
        parts = f'<geom type="box" size=".003 {tool.width / 2} {end / 2}" pos="-.003 0 {end / 2}" '
        parts += f'friction=".5" {dark}/>'
    else:
        parts = f'<geom name="cup" type="cylinder" size="{tool.radius} {end / 2}" '
        parts += f'pos="0 0 {end / 2}" {dark}/>'
    return f'<body name="tool" gravcomp="1"><site name="tip" pos="0 0 {end}"/>{parts}</body>'


class Kinematics:
    def __init__(self, tool: Tool) -> None:
        self._model = mujoco.MjModel.from_xml_string(f"<mujoco>{describe(tool)}</mujoco>")
        self._data = mujoco.MjData(self._model)

    def forward(self, joints: np.ndarray) -> Pose:
        self._data.qpos[:6] = joints
        mujoco.mj_kinematics(self._model, self._data)
        turn = Rotation.from_matrix(self._data.site_xmat[0].reshape(3, 3))
        return Pose(self._data.site_xpos[0].copy(), turn.as_quat())

    def inverse(self, pose: Pose, near: np.ndarray | None = None) -> np.ndarray:
        """By damped least squares, from `near` or else from the elbow-up posture facing it."""
        model, data = self._model, self._data
        x, y, _ = pose.position
        upright = [np.arctan2(y, x) - 0.25, -1.4, 1.7, -1.87, -np.pi / 2, 0]
        data.qpos[:6] = upright if near is None else near
        goal, now = np.roll(pose.orientation, 1), np.zeros(4)
        jacobian, error = np.zeros((6, model.nv)), np.zeros(6)
        for _ in range(60):
            mujoco.mj_kinematics(model, data)
            mujoco.mju_mat2Quat(now, data.site_xmat[0])
            mujoco.mju_subQuat(error[3:], goal, now)
            error[3:] = data.site_xmat[0].reshape(3, 3) @ error[3:]
            error[:3] = pose.position - data.site_xpos[0]
            if np.abs(error).max() < 1e-4:
                if data.qpos[2] > 0.05:
                    return data.qpos[:6].copy()
                break
            mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], 0)
            arm = jacobian[:, :6]
            step = arm.T @ np.linalg.solve(arm @ arm.T + 1e-4 * np.eye(6), error)
            data.qpos[:6] += step * min(1, 0.4 / np.abs(step).max())
        raise Failure(
            Code.UNREACHABLE, f"The arm cannot reach ({numbers(pose.position.round(3))})."
        )
