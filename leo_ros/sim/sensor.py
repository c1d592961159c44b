"""What a real RGB-D camera does to a perfect picture."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from scipy.special import ndtr

from leo_ros.errors import InputError
from leo_ros.perception.oriented import rigid
from leo_ros.schema import Between

JUMP = 0.02
"""Neighbouring pixels lie across an edge if their depths differ by this share, slope aside."""
DARK = 80
"""A pixel counts as dark from this level down, and as black at 0."""
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _term(most: float, least: float = 0.0, default: float = 0.0) -> Any:
    return field(default=default, metadata={"range": (least, most)})


@dataclass(frozen=True)
class SensorModel:
    """Each term is 0 in a perfect camera. Metres, radians and seconds; shares from 0 to 1."""

    noise: float = _term(0.1)
    """Standard deviation of depth at 1 m. It grows with the square of the range."""
    grain: float = _term(16, 0.25, 1.0)
    """Width in pixels of the Gaussian over which that noise is correlated."""
    quantisation: float = _term(0.1)
    """Step between depths at 1 m. Disparity is what is rounded, so it grows likewise."""
    baseline: float = _term(1, -1)
    """From the lens to the projector or second lens on its right. What that cannot see is lost."""
    edge_holes: float = _term(50)
    """Mean width in pixels of the ragged gap along a depth edge."""
    flying_pixels: float = _term(1)
    """Share of the pixels beside a depth edge that land between its two sides."""
    holes: float = _term(1)
    """Share of any surface that is lost, in blots."""
    dark_holes: float = _term(1)
    """Further share of a black surface."""
    shiny_holes: float = _term(1)
    """Further share of a highlight."""
    gloss: float = _term(1)
    """Share of the surfaces that show a highlight."""
    color_noise: float = _term(100)
    """Standard deviation, in levels of 255."""
    flicker: float = _term(2)
    """Standard deviation of log brightness, from frame to frame."""
    exposure: float = _term(2)
    """Standard deviation of log brightness, from camera to camera, as are the next five."""
    tint: float = _term(2)
    """Of each colour channel's log gain."""
    color_shift: float = _term(50)
    """Of colour against depth, in pixels along each axis."""
    depth_scale: float = _term(0.2)
    """Of the log of measured over true depth."""
    mount_shift: float = _term(0.2)
    """Of the camera's position against its calibration, along each axis."""
    mount_turn: float = _term(0.2)
    """Of its orientation, about each axis."""
    delay: float = _term(2)
    """How much older a picture is than its stamp, and so than its pose."""
    unit: Annotated[int, Between(0, 2**32)] = 0
    """Which camera of this make: seeds the errors that stay the same in every frame."""

    def __post_init__(self) -> None:
        for name, (least, most) in RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(f"'{name}' must be from {least:g} to {most:g}, not {value:g}.")

    def scaled(self, strength: float) -> SensorModel:
        """Every fault times `strength`, as far as its range allows. 0 is a perfect camera."""
        terms: dict[str, Any] = {
            name: float(np.clip(getattr(self, name) * strength, *RANGES[name])) for name in FAULTS
        }
        return replace(self, **terms)

    def only(self, *names: str) -> SensorModel:
        """With these faults alone."""
        return replace(self.scaled(0), **{name: getattr(self, name) for name in names})

    def other(self, number: int) -> SensorModel:
        """Another camera of this make."""
        return replace(self, unit=self.unit + number)

    def misplacement(self, velocity: ArrayLike = (0, 0, 0, 0, 0, 0)) -> np.ndarray:
        """4x4: where a picture is really taken, in the frame of the pose that it is given.

        `velocity` is the camera's in its own frame: linear, then angular.
        """
        error = self._fixed(0, 6) * np.repeat([self.mount_shift, self.mount_turn], 3)
        error -= self.delay * np.asarray(velocity, float)
        return rigid(Rotation.from_rotvec(error[3:]).as_matrix(), error[:3])

    def glossy(self, count: int) -> np.ndarray:
        """Which of so many surfaces show a highlight."""
        return ndtr(self._fixed(1, count)) < self.gloss

    def apply(
        self, depth: np.ndarray, rgb: np.ndarray, focal: float, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Measured depth and uint8 colour, from true float32 ones. `focal` is in pixels."""
        rng = np.random.default_rng([seed, self.unit] if self.unit else seed)
        edge_rng, hole_rng = rng.spawn(2)
        depth = self._lose(self._fray(depth, focal, edge_rng), rgb, hole_rng)
        return self._measure(depth, rng), self._expose(rgb, rng)

    def _fixed(self, stream: int, count: int) -> np.ndarray:
        return np.random.default_rng([self.unit, stream, 1]).standard_normal(count)

    def _fray(self, depth: np.ndarray, focal: float, rng: np.random.Generator) -> np.ndarray:
        if not (self.baseline or self.edge_holes or self.flying_pixels):
            return depth
        inverse = invert(depth)
        near, far = cv2.dilate(inverse, _CROSS), cv2.erode(inverse, _CROSS)
        # Inverse depth is linear across a plane, however steep.
        edge = (abs(near + far - 2 * inverse) > JUMP * inverse) & (far > 0)
        depth, at = depth.copy(), np.flatnonzero(edge)
        at = at[rng.random(len(at)) < self.flying_pixels]
        depth.flat[at] = 1 / rng.uniform(far.flat[at], near.flat[at])
        if self.edge_holes:
            away = cv2.distanceTransform((~edge).view(np.uint8), cv2.DIST_L2, 3)
            # On each side, the gap goes on for one more pixel with this chance.
            further = math.log(self.edge_holes) - math.log(2 + self.edge_holes)
            depth *= _blots(depth.shape, rng) >= np.exp(((away + 1) * further).clip(-30))
        if self.baseline:
            order = slice(None, None, -1 if self.baseline > 0 else 1)
            column = np.arange(depth.shape[1], dtype=np.float32)
            column = column + np.float32(focal * abs(self.baseline)) * inverse[:, order]
            depth[:, order] *= column > np.maximum.accumulate(column, axis=1) - 0.01
        return depth

    def _lose(self, depth: np.ndarray, rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not (self.holes or self.dark_holes or self.shiny_holes):
            return depth
        dark, highlight = extremes(rgb)
        risk = self.holes + self.dark_holes * dark + np.float32(self.shiny_holes) * highlight
        return depth * (_blots(depth.shape, rng) >= risk)

    def _measure(self, depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.depth_scale:
            depth = depth * np.float32(np.exp(self.depth_scale * self._fixed(2, 1)[0]))
        if self.noise:
            error = _correlated(depth.shape, self.grain, rng)
            depth = (depth + error * self.noise * depth**2).clip(0)
        if self.quantisation > 1e-9:
            depth = invert(np.rint(invert(depth) / self.quantisation) * self.quantisation)
        return depth

    def _expose(self, rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.color_shift:
            move = np.column_stack([np.eye(2), self.color_shift * self._fixed(3, 2)])
            rgb = cv2.warpAffine(rgb, move, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        if self.exposure or self.tint or self.flicker:
            level, *channels = self._fixed(4, 4)
            log = self.exposure * level + self.tint * np.array(channels)
            rgb = cv2.transform(rgb, np.diag(np.exp(log + self.flicker * rng.standard_normal())))
        if self.color_noise:
            rgb = rgb + self.color_noise * rng.standard_normal(rgb.shape, np.float32)
        return rgb.clip(0, 255).astype(np.uint8)


RANGES: dict[str, tuple[float, float]] = {
    term.name: term.metadata["range"] for term in fields(SensorModel) if term.metadata
}
FAULTS = tuple(name for name in RANGES if name != "grain")
TYPICAL = SensorModel(
    noise=0.0015,
    grain=2.0,
    quantisation=0.003,
    baseline=0.05,
    edge_holes=1.5,
    flying_pixels=0.1,
    holes=0.005,
    dark_holes=0.1,
    shiny_holes=0.3,
    gloss=0.2,
    color_noise=2.0,
    flicker=0.02,
    exposure=0.15,
    tint=0.04,
    color_shift=1.0,
    depth_scale=0.003,
    mount_shift=0.002,
    mount_turn=0.003,
    delay=0.02,
)
"""Assumed, not measured: a consumer depth camera with an ordinary calibration."""


def invert(values: np.ndarray) -> np.ndarray:
    """Depth to inverse depth, or back. No reading stays 0."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 0)


def extremes(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How dark each pixel is, from 0 to 1, and whether it is a highlight."""
    red, green, blue = cv2.split(rgb)
    brightest = cv2.max(cv2.max(red, green), blue).astype(np.float32)
    return (1 - brightest / DARK).clip(0), cv2.min(cv2.min(red, green), blue) >= 250


def _correlated(shape: tuple[int, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    smooth: np.ndarray = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), width)
    return smooth / smooth.std()


def _blots(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Evenly spread from 0 to 1, and alike over several pixels."""
    coarse = _correlated((shape[0] // 3 + 2, shape[1] // 3 + 2), 1.2, rng)
    return cv2.resize(ndtr(coarse), shape[::-1], interpolation=cv2.INTER_NEAREST)
