"""Notices when a camera's pose, clock or image size jumps from one frame to the next."""

from __future__ import annotations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from leo_ros.errors import InputError
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.transforms import is_odometry

_SLACK, _FASTEST = np.array([0.1, 0.15]), np.array([1.5, 2.0])
"""Metres and radians: of any step, and of each second more."""
_HOLD = 1.0
"""Seconds for which a jumped pose may yet prove to be a glitch."""


class JumpWatch:
    """A pose has jumped if it moves faster than a robot does while the picture stays as it was.

    Frames are refused until it jumps back. Unless the frame is an odometry's, which must never
    jump, the new pose is believed after a second: a localiser has corrected itself.
    """

    def __init__(self) -> None:
        self._last: Frame | None = None
        self._offset, self._held = np.eye(4), 0.0

    def admit(self, frame: Frame) -> str:
        """Takes every frame in turn. Raises InputError, or returns what is worth a warning."""
        last, self._last = self._last, frame
        if last is None or last.frame_id != frame.frame_id:
            self._offset = np.eye(4)
            return ""
        elapsed = (frame.stamp or 0) - (last.stamp or 0)
        self._held += max(elapsed, 0)
        if (jump := _jump(last, frame, max(elapsed, 0))) is not None:
            self._offset, self._held = jump @ self._offset, 0.0
        if frame.camera_to_world is not None and not np.array_equal(self._offset, np.eye(4)):
            pose = frame.camera_to_world
            size = _size(np.linalg.inv(pose) @ self._offset @ pose)
            drifts = is_odometry(frame.frame_id)
            if (size > _SLACK).any() and (drifts or self._held < _HOLD):
                raise InputError(
                    f"the camera's pose in {frame.frame_id!r} jumped by {size[0]:.2f} m and "
                    f"{size[1]:.2f} rad, and its picture did not"
                    + "; if the odometry has restarted, call leo/reset"
                    * drifts
                )
            self._offset = np.eye(4)
        if elapsed < -0.5:
            return f"the camera's clock jumped back by {-elapsed:.1f} s"
        if len(frame.shape) == len(last.shape) == 2 and frame.shape != last.shape:
            return "the images changed from {1} x {0} to {3} x {2}".format(
                *last.shape, *frame.shape
            )
        return ""


def _jump(last: Frame, frame: Frame, elapsed: float) -> np.ndarray | None:
    """From the old world to the new."""
    if last.camera_to_world is None or frame.camera_to_world is None:
        return None
    step = np.linalg.inv(last.camera_to_world) @ frame.camera_to_world
    if (_size(step) <= _SLACK + _FASTEST * elapsed).all():
        return None
    before, now = KDTree(last.sample(20_000)), frame.sample(1000)
    unmoved, moved = (
        before.query(points, distance_upper_bound=0.2)[0].clip(max=0.2).mean()
        for points in (now, now @ step[:3, :3].T + step[:3, 3])
    )
    if unmoved > moved / 3:
        return None
    return frame.camera_to_world @ np.linalg.inv(last.camera_to_world)


def _size(step: np.ndarray) -> np.ndarray:
    return np.array([np.linalg.norm(step[:3, 3]), Rotation.from_matrix(step[:3, :3]).magnitude()])
