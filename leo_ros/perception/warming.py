"""Made-up frames that run every kernel of perception once."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.object_map import ObjectMap
from leo_ros.perception.occupancy import Occupancy
from leo_ros.perception.oriented import transform
from leo_ros.perception.segmentation import blades
from leo_ros.sensors.frame import Frame


def warm_up() -> None:
    """Compile the kernels, or load them from the disk cache, ahead of the first real frame."""
    # Once it has seen so large a block freed, glibc keeps a frame's arrays for the next frame.
    np.empty(30_000_000, np.uint8)
    depth, rgb = np.ones((96, 128), np.float32), np.full((96, 128, 3), 128, np.uint8)
    depth[30:60, 30:70], rgb[30:60, 30:50] = 0.9, (200, 0, 0)
    rgb[70:85, 90:110] = (0, 0, 200)
    image = Frame.from_rgbd(rgb, depth, [[120, 0, 64], [0, 120, 48], [0, 0, 1]])
    for frame in (image, Frame.from_cloud(image.points * (1, -1, -1) + (0, 0, 1), image.colors)):
        objects = ObjectMap()
        objects.update(frame)
        objects.update(frame)
    for frame in _corner():
        objects = ObjectMap()
        objects.update(frame)
        objects.update(frame)
        Occupancy().follow(frame)
    blades.warm_up()


def _corner() -> tuple[Frame, Frame]:
    """A chest before a wall, as an image and as a scan."""
    down = (np.arange(120)[:, None] - 59.5) / 80 + np.zeros(160)
    depth = 1 / np.maximum(down, 1 / 3)
    depth[66:100, 50:110] = 2
    rgb = np.where(depth[..., None] == 2, (120, 60, 20), 200).astype(np.uint8)
    pose = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])
    image = Frame.from_rgbd(rgb, depth, np.array([[80, 0, 79.5], [0, 80, 59.5], [0, 0, 1]]), pose)
    return image, Frame.from_cloud(transform(pose, image.points), image.colors)
