"""From where a frame was seen."""

from __future__ import annotations

import numpy as np

from leo_ros.perception.mapping.observation import Capture


def find_viewpoint(capture: Capture) -> np.ndarray:
    """The sensor's pose, levelled. Without a camera, it is taken to face the objects."""
    camera, sight, up = capture.found.camera, capture.sight, capture.level[2]
    if camera:
        forward = np.cross(up, sight.pose[:3, :3] @ camera.axes[0])
        ahead = sight.pose[:3, :3] @ camera.axes[2]
        forward = ahead if abs(ahead @ up) < 0.95 else forward
    elif up[2] > 0.96 and sight.pose[2, 2] > 0.7:  # body axes, as of a lidar or a robot's base
        forward = sight.pose[:3, 0]
    else:
        forward = sum(
            (seen.blob.centre - sight.eye for seen in capture.observations), 1e-3 * capture.level[0]
        )
    left = np.cross(up, forward)
    left = left / np.linalg.norm(left) if np.linalg.norm(left) > 1e-9 else capture.level[1]
    viewpoint = np.eye(4)
    viewpoint[:3] = np.column_stack([np.cross(left, up), left, up, sight.eye])
    return viewpoint
