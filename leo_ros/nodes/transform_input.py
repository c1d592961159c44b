"""Transforms for a worker's thread."""

from __future__ import annotations

import threading
import time

import numpy as np

from leo_ros.nodes.base import BaseNode
from leo_ros.nodes.camera_input import follow_transforms
from leo_ros.sensors.transforms import MissingTransform, TransformBuffer
from leo_ros.skills.arm import Code, Failure


class TransformInput:
    def __init__(self, node: BaseNode) -> None:
        self._transforms, self._lock = TransformBuffer(), threading.Lock()
        follow_transforms(node, self._transforms, lock=self._lock)

    def wait(self, target: str, source: str, stamp: float) -> np.ndarray:
        """Blocks for up to a second, then raises Failure."""
        deadline = time.monotonic() + 1.0
        while True:
            try:
                with self._lock:
                    return self._transforms.lookup(target, source, stamp)
            except MissingTransform as error:
                if time.monotonic() > deadline:
                    raise Failure(Code.WRONG_FRAME, str(error)) from error
                time.sleep(0.05)
