"""What ReCon++ is fed, in NumPy alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leo_ros.errors import InputError
from leo_ros.models import points
from leo_ros.models.shapellm.config import ReconConfig

GREY = 0.4


@dataclass(frozen=True, eq=False)
class Cloud:
    """An object as the model sees it, and the way back."""

    rows: np.ndarray
    """(N, 6): xyz in the unit sphere, then colour from 0 to 1."""
    centre: np.ndarray
    scale: float
    axes: np.ndarray

    def to_input(self, xyz: np.ndarray) -> np.ndarray:
        """(..., 3) in the model's frame to the frame and metres that the points came in."""
        return (xyz * self.scale + self.centre) @ self.axes.T

    def from_input(self, xyz: np.ndarray) -> np.ndarray:
        return (xyz @ self.axes - self.centre) / self.scale


def prepare(
    xyz: np.ndarray,
    colors: np.ndarray | None,
    config: ReconConfig,
    viewpoint: np.ndarray | None = None,
) -> Cloud:
    """Draw and normalise an object's finite points, the same way each time.

    The model knows objects with z up and their fronts towards -x. Given `Scene.viewpoint`, the
    cloud is turned so that the side facing the sensor is that front.
    """
    xyz = np.asarray(xyz)
    if xyz.ndim != 2 or xyz.shape[1] != 3 or (colors is not None and colors.shape != xyz.shape):
        raise InputError("The points, and the colours if any, must have the shape (N, 3).")
    kept = np.flatnonzero(np.isfinite(xyz).all(1))
    if len(kept) < config.group_size:
        raise InputError(f"The object has {len(kept)} points; {config.group_size} are needed.")
    if len(kept) > config.points:
        kept = np.random.default_rng(0).choice(kept, config.points, replace=False)
    axes = np.eye(3) if viewpoint is None else viewpoint[:3, :3]
    rows = np.full((len(kept), 6), GREY, np.float32)
    rows[:, :3], centre, scale = points.unit_sphere(xyz[kept] @ axes)
    if colors is not None:
        bytewise = colors.dtype == np.uint8 or colors[kept].max() > 1.01
        rows[:, 3:] = colors[kept] / (255 if bytewise else 1)
    return Cloud(rows, centre, scale, axes)


def group(clouds: np.ndarray, config: ReconConfig) -> tuple[np.ndarray, np.ndarray]:
    """(B, N, 6) to patches (B, groups, group_size, 6), each around 0, and their centres."""
    chosen = points.farthest_points(clouds, config.groups)
    if config.causal:
        chosen = np.stack(
            [x[_chain(cloud[x, :3])] for cloud, x in zip(clouds, chosen, strict=True)]
        )
    centres = points.gather(clouds[..., :3], chosen)
    patches = points.gather(clouds, points.nearest_points(clouds, chosen, config.group_size))
    patches[..., :3] -= centres[:, :, None]
    return patches, centres


def _chain(centres: np.ndarray) -> list[int]:
    """From the first centre, always on to the nearest that is left."""
    apart, order = np.square(centres[:, None] - centres).sum(-1), [0]
    for _ in centres[1:]:
        apart[:, order[-1]] = np.inf
        order.append(int(apart[order[-1]].argmin()))
    return order
