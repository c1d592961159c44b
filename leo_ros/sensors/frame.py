"""One capture of a depth sensor, whatever it came from."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from leo_ros.sensors import checks


@dataclass(frozen=True, eq=False)
class Frame:
    """A depth image with intrinsics, or a point cloud. Build with `from_rgbd` or `from_cloud`."""

    depth: np.ndarray | None = None
    """(H, W) float32 metres along the optical axis, 0 where there is no reading."""
    K: np.ndarray | None = None
    cloud: np.ndarray | None = None
    """float32 metres: (H, W, 3) with NaN holes, or (N, 3) and all finite."""
    rgb: np.ndarray | None = None
    """uint8, (H, W, 3) or (N, 3), matching `shape`."""
    camera_to_world: np.ndarray | None = None
    stamp: float | None = None
    frame_id: str = ""
    """Names the frame that results are given in: the world if there is a pose, else the sensor."""

    @classmethod
    def from_rgbd(
        cls,
        rgb: ArrayLike | None,
        depth_m: ArrayLike,
        K: ArrayLike,
        camera_to_world: ArrayLike | None = None,
        *,
        stamp: float | None = None,
        frame_id: str = "",
    ) -> Frame:
        """Copy a depth image in metres and the colour registered to it. Raises InputError."""
        depth = checks.depth(depth_m)
        return cls(
            depth=depth,
            K=checks.intrinsics(K),
            rgb=checks.colors(rgb, depth.shape),
            camera_to_world=checks.pose(camera_to_world),
            stamp=stamp,
            frame_id=frame_id,
        )

    @classmethod
    def from_cloud(
        cls,
        xyz: ArrayLike,
        rgb: ArrayLike | None = None,
        camera_to_world: ArrayLike | None = None,
        *,
        stamp: float | None = None,
        frame_id: str = "",
    ) -> Frame:
        """Copy (N, 3) or (H, W, 3) points in metres, and their colours. Raises InputError."""
        cloud, colors = checks.cloud(xyz, rgb)
        return cls(
            cloud=cloud,
            rgb=colors,
            camera_to_world=checks.pose(camera_to_world),
            stamp=stamp,
            frame_id=frame_id,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, W) for an image or an organised cloud, else (N,)."""
        return self.depth.shape if self.depth is not None else self.xyz.shape[:-1]

    @cached_property
    def xyz(self) -> np.ndarray:
        """`shape` + (3,) points in the sensor's frame, NaN where there is no reading."""
        if self.cloud is not None:
            return self.cloud
        return self._project(1)

    def sample(self, count: int, ignore: np.ndarray | None = None) -> np.ndarray:
        """About `count` of `points`, evenly spread, but none where `ignore` is set."""
        step = max(round((math.prod(self.shape) / count) ** (1 / len(self.shape))), 1)
        every = (slice(None, None, step),) * len(self.shape)
        points = self._project(step) if self.cloud is None else self.cloud[every]
        wanted = True if ignore is None else np.asarray(ignore)[every] == 0
        return points[np.isfinite(points[..., 2]) & wanted]

    def thumbnail(self, shape: tuple[int, int]) -> np.ndarray | None:
        """`shape` + (4,) uint8: colour, and 100 over the depth in metres. None for a cloud."""
        if self.depth is None:
            return None
        steps = zip(self.shape, shape, strict=True)
        at = np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for old, new in steps))
        depth = self.depth[at]
        rgb = np.full((*shape, 3), 128) if self.rgb is None else self.rgb[at]
        return np.dstack([rgb, (depth > 0) * 100 / depth.clip(0.4)]).astype(np.uint8)

    def _project(self, step: int) -> np.ndarray:
        assert self.depth is not None and self.K is not None
        rows = np.arange(0, self.depth.shape[0], step, dtype=np.float32)[:, None]
        columns = np.arange(0, self.depth.shape[1], step, dtype=np.float32)
        (fx, _, cx), (_, fy, cy) = self.K[:2].tolist()
        depth = self.depth[::step, ::step]
        z = np.where(depth > 0, depth, np.float32("nan"))
        return np.stack([(columns - cx) / fx * z, (rows - cy) / fy * z, z], axis=-1)

    @cached_property
    def valid(self) -> np.ndarray:
        """Boolean of `shape`: where there is a reading."""
        return self.depth > 0 if self.depth is not None else np.isfinite(self.xyz[..., 2])

    @property
    def points(self) -> np.ndarray:
        """(N, 3) finite points as the sensor gave them."""
        return self.xyz[self.valid]

    @property
    def colors(self) -> np.ndarray | None:
        """(N, 3) uint8 colours of `points`, if the sensor has colour."""
        return None if self.rgb is None else self.rgb[self.valid]
