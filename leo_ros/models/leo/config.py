"""LEO's sizes. The defaults are the released model's."""

from __future__ import annotations

from dataclasses import dataclass

PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class PointNetConfig:
    """Set abstraction stages. The last of `channels` is global and has no centres."""

    points: int = 1024
    centres: tuple[int, ...] = (32, 16)
    radii: tuple[float, ...] = (0.2, 0.4)
    neighbours: tuple[int, ...] = (32, 32)
    channels: tuple[tuple[int, ...], ...] = ((64, 64, 128), (128, 128, 256), (256, 512, 768))

    @property
    def width(self) -> int:
        return self.channels[-1][-1]


@dataclass(frozen=True)
class SceneConfig:
    """The Spatial Transformer. `features` is the width of the vector that each object brings."""

    features: int = 768
    width: int = 256
    layers: int = 3
    heads: int = 8
    feedforward: int = 2048
    dropout: float = 0.1
    max_objects: int = 60


@dataclass(frozen=True)
class ImageConfig:
    """ConvNeXt; the defaults are ConvNeXt-B."""

    depths: tuple[int, ...] = (3, 3, 27, 3)
    widths: tuple[int, ...] = (128, 256, 512, 1024)


@dataclass(frozen=True)
class LoraConfig:
    rank: int = 16
    alpha: int = 16
    targets: tuple[str, ...] = PROJECTIONS
    layers: tuple[int, ...] | None = None
    """The LLM layers that get adapters; None means all."""


@dataclass(frozen=True)
class LeoConfig:
    pointnet: PointNetConfig = PointNetConfig()
    scene: SceneConfig = SceneConfig()
    lora: LoraConfig | None = LoraConfig()
    image_features: int | None = 1024
    """Width of the ego image's feature; None leaves the image projection out."""
    clip_features: int | None = None
    """Width of the instruction's CLIP feature (RN50: 1024); None turns CLIP fusion off."""
