"""The messages of one instant, and their decoding into a Frame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leo_ros.errors import InputError
from leo_ros.sensors import messages
from leo_ros.sensors.cameras import Topics, is_rectified
from leo_ros.sensors.frame import Frame
from leo_ros.sensors.registration import Lens, common_grid, register, warp

OPTICAL_TO_BODY = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], float)


class Observation(NamedTuple):
    """The arguments of `Agent.observe`."""

    frame: Frame
    masks: np.ndarray | None = None
    ignore: np.ndarray | None = None


@dataclass(frozen=True)
class Capture:
    """Cheap to make. The work is in `decode`, which any thread may call."""

    topics: Topics
    parts: dict[str, Any]
    """The message of each role of `topics`."""
    stamp: float
    sensor_frame: str
    """That of the colour image, if there is one."""
    world_frame: str | None
    sensor_to_world: np.ndarray | None
    depth_to_sensor: np.ndarray

    def decode(self) -> Observation:
        return self._decode_cloud() if self.topics.cloud else self._decode_images()

    def _decode_images(self) -> Observation:
        depth = messages.depth(self.parts["depth"])
        lens = depth_lens = self._lens("depth", depth.shape)
        rgb = None
        if self.topics.color:
            self._check_depth_info()
            rgb = messages.color(self.parts["color"])
            lens = self._lens("color", rgb.shape)
        grid = common_grid(depth_lens, lens)
        pose, motion = self.sensor_to_world, self.depth_to_sensor
        if self.topics.body_axes and "optical" not in self.sensor_frame:
            motion = OPTICAL_TO_BODY.T @ motion @ OPTICAL_TO_BODY
            pose = OPTICAL_TO_BODY if pose is None else pose @ OPTICAL_TO_BODY
        frame = Frame.from_rgbd(
            None if rgb is None else warp(rgb, lens, grid),
            register(depth, depth_lens, grid, motion),
            grid.K,
            pose,
            stamp=self.stamp,
            frame_id=self.world_frame or self.sensor_frame,
        )
        masks, robot = (
            mask
            if mask is None
            else warp(mask, lens.fitted(mask.shape, "the image it masks"), grid)
            for mask in self._masks()
        )
        return Observation(frame, masks, None if robot is None else robot != 0)

    def _decode_cloud(self) -> Observation:
        xyz, rgb = messages.cloud(self.parts["cloud"])
        frame = Frame.from_cloud(
            xyz,
            rgb,
            self.sensor_to_world,
            stamp=self.stamp,
            frame_id=self.world_frame or self.sensor_frame,
        )
        # Gazebo stamps x-forward points with its images' optical frame, where z is never negative.
        x, z = frame.xyz[..., 0], frame.xyz[..., 2]
        if "optical" in self.sensor_frame and np.nanmin(z) < 0 < np.nanmin(x):
            frame = replace(frame, cloud=frame.xyz @ OPTICAL_TO_BODY[:3, :3].astype(np.float32))
        masks, robot = self._masks()
        for mask in (masks, robot):
            if mask is not None and mask.shape != xyz.shape[:2]:
                raise InputError(
                    f"mismatched sizes: a mask is {mask.shape}, but the cloud is {xyz.shape[:2]}"
                )
        kept = np.isfinite(xyz).all(axis=-1) if len(frame.shape) == 1 else ...
        return Observation(
            frame,
            None if masks is None else masks[kept],
            None if robot is None else robot[kept] != 0,
        )

    def _lens(self, role: str, shape: tuple[int, ...]) -> Lens:
        topic = self.topics.names[role]
        try:
            return Lens.from_info(self.parts[f"{role}_info"], shape, is_rectified(topic))
        except InputError as error:
            raise InputError(f"{topic}: {error}") from error

    def _check_depth_info(self) -> None:
        depth, info = (messages.frame_name(self.parts[role]) for role in ("depth", "depth_info"))
        if info == self.sensor_frame and not np.allclose(
            self.depth_to_sensor, np.eye(4), atol=1e-5
        ):
            raise InputError(
                f"depth (frame {depth!r}) is not registered to colour (frame {info!r}), so it "
                f"needs its own CameraInfo, not {self.topics.depth_info}"
            )

    def _masks(self) -> list[np.ndarray | None]:
        return [
            messages.mask(self.parts[role]) if role in self.parts else None
            for role in ("masks", "self_mask")
        ]
