"""The scene and parts as RViz draws them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from leo_ros.nodes import convert
from leo_ros.perception import sketches
from leo_ros.perception.overlay import id_color
from leo_ros.perception.parts import Part
from leo_ros.perception.scene import Scene

THINNEST = 0.002
"""Metres. RViz refuses a box with an edge of zero, as a painted mark may have."""


def scene_markers(scene: Scene) -> MarkerArray:
    """A box and a name for each object, in place of all earlier markers."""
    header = convert.header(scene.stamp, scene.frame_id)
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for thing in scene.objects:
        red, green, blue = (channel / 255 for channel in id_color(thing.id))
        letters = float(np.clip(thing.size.max() / 5, 0.02, 0.1))
        above = thing.center + scene.viewpoint[:3, 2] * (thing.size[2] / 2 + letters)
        box = Marker(header=header, ns="boxes", id=int(thing.id), type=Marker.CUBE)
        box.pose = convert.pose(thing.center, thing.orientation)
        box.scale = convert.vector(Vector3, np.maximum(thing.size, THINNEST))
        box.color = ColorRGBA(r=red, g=green, b=blue, a=0.4)
        name = Marker(header=header, ns="names", id=int(thing.id), type=Marker.TEXT_VIEW_FACING)
        name.pose = convert.pose(above, thing.orientation)
        name.scale = Vector3(z=letters)
        name.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
        name.text = " ".join(filter(None, [str(thing.id), thing.color, thing.label]))
        markers += [box, name]
    return MarkerArray(markers=markers)


def part_markers(parts: Sequence[Part], header: Header) -> MarkerArray:
    """Each part's box, joint, grasp and name, in place of all earlier markers."""
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for number, part in enumerate(parts):
        for kind, (lines, rgb) in sketches.sketch(part).items():
            red, green, blue = (channel / 255 for channel in rgb)
            marker = Marker(header=header, ns=kind, id=number, type=Marker.LINE_LIST)
            marker.points = [convert.vector(Point, end) for end in lines.reshape(-1, 3)]
            marker.scale, marker.color = Vector3(x=0.003), ColorRGBA(r=red, g=green, b=blue, a=1.0)
            markers.append(marker)
        name = Marker(header=header, ns="names", id=number, type=Marker.TEXT_VIEW_FACING)
        name.pose = convert.pose(part.corners[4:].mean(0), (0, 0, 0, 1))
        name.scale, name.color = Vector3(z=0.025), ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
        name.text = part.label
        markers.append(name)
    return MarkerArray(markers=markers)
