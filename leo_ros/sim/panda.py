"""A Panda from its URDF, to stand in a world in place of the UR5e. All its links collide."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

import numpy as np

from leo_ros.sim.ur5 import numbers, servos

BASE, HAND = "panda_link0", "panda_hand"
JOINTS = tuple(f"panda_joint{number}" for number in range(1, 8))
FINGERS = ("panda_finger_joint1", "panda_finger_joint2")
_BODIES = {BASE: "arm", HAND: "tool"}
"""The names by which a world knows these."""
_SOLID = 'contype="2" conaffinity="1" priority="1"'


def describe(urdf: str, locate: Callable[[str], Path]) -> str:
    """MJCF sections for moveit_resources' Panda. `locate` finds a mesh's file by its URL."""
    robot, meshes = ElementTree.fromstring(urdf), []

    def body(link: str, joint: ElementTree.Element | None) -> str:
        inner = "" if joint is None else _joint(joint)
        for solid in robot.findall(f"link[@name='{link}']/collision"):
            file = locate(_get(solid, "geometry/mesh", "filename"))
            meshes.append(f'<mesh name="{link}" file={quoteattr(str(file))}/>')
            inner += f'<geom type="mesh" mesh="{link}" {_origin(solid)} {_SOLID} '
            inner += 'rgba=".9 .9 .9 1"/>'
        for child in robot.findall(f"joint/parent[@link='{link}']/.."):
            inner += body(_get(child, "child", "link"), child)
        place = "" if joint is None else _origin(joint)
        return f'<body name="{_BODIES.get(link, link)}" {place} gravcomp="1">{inner}</body>'

    return f"""<compiler angle="radian" eulerseq="XYZ"/><worldbody>{body(BASE, None)}</worldbody>
        <asset>{"".join(meshes)}</asset>{servos(JOINTS, FINGERS)}"""


def _joint(joint: ElementTree.Element) -> str:
    if (name := joint.get("name")) not in (*JOINTS, *FINGERS):
        return ""
    axis, limits = _get(joint, "axis", "xyz"), [_get(joint, "limit", x) for x in ("lower", "upper")]
    common = f'name="{name}" axis="{axis}" range="{" ".join(limits)}"'
    if name in JOINTS:
        return f'<joint {common} armature="1"/>'
    # A flat pad at the fingertip: the hull of the finger's mesh would touch in one point.
    pad = numbers(np.array(axis.split(), float) * 0.0035 + (0, 0, 0.0445))
    return f"""<joint {common} type="slide" armature="2" damping="150"/>
        <geom type="box" size=".009 .004 .009" pos="{pad}" condim="4" friction="1 .01"
            solimp=".99 .999 .001" rgba=".2 .2 .22 1" {_SOLID}/>"""


def _origin(element: ElementTree.Element) -> str:
    return f'pos="{_get(element, "origin", "xyz")}" euler="{_get(element, "origin", "rpy")}"'


def _get(element: ElementTree.Element, path: str, attribute: str) -> str:
    found = element.find(path)
    return "0 0 0" if found is None else found.attrib[attribute]
