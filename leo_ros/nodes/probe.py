"""Listens to a camera for a moment, as the perception node would."""

from __future__ import annotations

import time

from leo_ros.errors import InputError
from leo_ros.nodes.camera_input import CameraInput
from leo_ros.nodes.client import Client
from leo_ros.nodes.settings import CameraSettings, parse
from leo_ros.sensors.capture import Capture
from leo_ros.sensors.frame import Frame


def probe_camera(seconds: float = 4.0, **parameters: str) -> Frame:
    """A frame from the camera that `parameters` describe. Raises InputError saying why not."""
    captures: list[Capture] = []
    deadline = time.monotonic() + seconds
    with Client(timeout=seconds + 1) as client:
        camera = CameraInput(client.node, parse(CameraSettings, parameters), captures.append)
        # A first frame may come before its transforms have, so only a posed one ends the wait.
        client.until(
            lambda: time.monotonic() > deadline or (captures and captures[-1].world_frame),
            "a camera frame",
        )
        if not captures:
            raise InputError(camera.problem())
    return captures[-1].decode().frame
