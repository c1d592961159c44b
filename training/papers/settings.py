"""What a recipe can say. docs/training.md describes each field."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from leo_ros.errors import InputError
from leo_ros.models.specs import Source
from leo_ros.schema import Between, Share

Count = Annotated[int, Between(1, 10**9)]
Whole = Annotated[int, Between(0, 10**9)]
Amount = Annotated[float, Between(0, 10**6)]
Points = Annotated[int, Between(32, 100_000)]
Groups = Annotated[int, Between(16, 4096)]

CAPTIONS = ("cap3d", "nr3d", "sr3d+", "scanscribe", "3rscan-objects", "3rscan-scenes")
SCANNET = ("scan2cap", "scanqa", "sqa3d")
RSCAN = ("3rscan-questions", "3rscan-plans", "3rscan-dialogues")
ACTIONS = {"objnav": "navigate", "cliport": "manipulate"}
"""Each set of demonstrations, and the task that it teaches."""
SCANNED = ("scanobjectnn-bg", "scanobjectnn-only", "scanobjectnn-hardest")
PARTS = ("shapellm-parts", "gapartnet-assets")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """AdamW, with a linear warm-up and a cosine."""

    rate: Annotated[float, Between(1e-9, 1)]
    batch: Annotated[int, Between(1, 100_000)]
    epochs: Annotated[float, Between(0.001, 10**6)]
    steps: Whole = 0
    """0: as many as `epochs` take."""
    betas: tuple[Annotated[float, Between(0, 0.99999)], ...] = (0.9, 0.999)
    weight_decay: Share = 0.05
    warm_up: Share
    warm_up_steps: Whole = 0
    """The warm-up ends after this many steps, if that comes first. 0: no limit."""
    floor: Share = 0.0
    clip: Amount = 0.0
    precision: Literal["fp32", "bf16"] = "bf16"
    seed: Whole = 0


@dataclass(frozen=True, kw_only=True)
class Speed:
    """What trades memory or disk for time. It may change when a run resumes."""

    micro_batch: Count
    checkpointing: bool = False
    cache_gb: Amount = 0.0
    group_lengths: bool = True
    per_row: Annotated[int, Between(1, 64)] = 1
    workers: Annotated[int, Between(1, 256)] = 4
    save_every: Count = 500


@dataclass(frozen=True, kw_only=True)
class Settings:
    DATASETS: ClassVar[tuple[str, ...]]
    """Those that `mix` may name."""
    INHERITED: ClassVar[tuple[str, ...]] = ()
    """Fields that start as the previous stage had them."""

    mix: Mapping[str, float]
    """Each dataset's share: a fixed random part of it or, above 1, repeats."""
    previous: Source | None = None
    optimiser: Schedule
    speed: Speed

    @property
    def folders(self) -> tuple[Path, ...]:
        """Further samples, which `leo generate` wrote."""
        return getattr(self, "generated", ())

    def check(self) -> None:
        """What must hold between fields, once all overrides are in."""
        if len(self.optimiser.betas) != 2:
            raise InputError("'optimiser.betas' takes two numbers, as [0.9, 0.999].")
        if not self.mix and not self.folders:
            raise InputError("'mix' leaves nothing to train on.")


@dataclass(frozen=True, kw_only=True)
class LeoSettings(Settings):
    DATASETS = (*CAPTIONS, *SCANNET, *RSCAN, *ACTIONS)
    INHERITED = ("llm", "pointnet")

    generated: tuple[Path, ...] = ()
    llm: Source
    pointnet: Source
    image_encoder: Source | None = None
    clip: Source | None = None
    draws: Count = 4
    """How many different draws of its points each object has."""
    from_scratch: bool = False

    @property
    def acts(self) -> bool:
        return any(name in self.mix for name in ACTIONS)


@dataclass(frozen=True, kw_only=True)
class ReconSettings(Settings):
    DATASETS: ClassVar[tuple[str, ...]] = ("openshape",)

    points: Points = 10_000
    groups: Groups = 512
    drop_path: Annotated[float, Between(0, 0.9)] = 0.1
    augment: Literal["all", "scale", "turn", "none"] = "all"

    def check(self) -> None:
        super().check()
        if self.groups > self.points:
            raise InputError(f"{self.points} points cannot give {self.groups} groups.")


@dataclass(frozen=True, kw_only=True)
class Pretraining(ReconSettings):
    hidden: Annotated[float, Between(0.2, 0.9)] = 0.7
    grey: Share = 0.5


@dataclass(frozen=True, kw_only=True)
class Reconstruction(Pretraining):
    width: Annotated[int, Between(64, 4096)] = 1024
    depth: Annotated[int, Between(1, 96)] = 24
    decoder_depth: Annotated[int, Between(1, 96)] = 4
    masking: Literal["random", "causal"] = "random"
    vit: Source | None = None

    def check(self) -> None:
        super().check()
        if self.width % 64:
            raise InputError("'width' must be a multiple of 64, the width of a head.")
        if self.previous:
            raise InputError("This is the first stage: it takes no --from.")


@dataclass(frozen=True, kw_only=True)
class Distillation(Pretraining):
    INHERITED = ("points", "groups", "hidden", "grey")

    stop_gradient: bool = False
    multi_view: bool = True


@dataclass(frozen=True, kw_only=True)
class Classification(ReconSettings):
    DATASETS: ClassVar[tuple[str, ...]] = ("modelnet40", *SCANNED)

    rebuild: Amount = 3.0
    """The weight of a causal encoder's reconstruction, beside the classes."""

    def check(self) -> None:
        super().check()
        if len(self.mix) > 1:
            raise InputError("A classifier learns one dataset. Give the others a share of 0.")
        batch, micro = self.optimiser.batch, self.speed.micro_batch
        if micro == 1 or batch % micro == 1:
            raise InputError("The head's BatchNorm needs two samples in each micro-batch.")


@dataclass(frozen=True, kw_only=True)
class FewShot(Classification):
    DATASETS = ("modelnet40-few-shot",)

    ways: tuple[Literal[5, 10], ...] = (5, 10)
    shots: tuple[Literal[10, 20], ...] = (10, 20)
    folds: Annotated[int, Between(1, 10)] = 10

    def check(self) -> None:
        super().check()
        if not (self.ways and self.shots):
            raise InputError("'ways' and 'shots' each need a number.")


@dataclass(frozen=True, kw_only=True)
class Lora:
    rank: int = 128
    alpha: int = 256
    dropout: Annotated[float, Between(0, 0.9)] = 0.05
    projector_rate: Share = 0.1
    """As a share of the adapters' rate."""


@dataclass(frozen=True, kw_only=True)
class ShapeSettings(Settings):
    DATASETS = ("shapellm-align", "shapellm-general", *PARTS)

    generated: tuple[Path, ...] = ()
    llm: Source
    prompts: Annotated[int, Between(0, 256)] = 32
    features: tuple[Literal["position", "local", "global"], ...] = ("position", "local", "global")

    def check(self) -> None:
        super().check()
        if not self.features:
            raise InputError("'features' needs one of position, local and global.")


@dataclass(frozen=True, kw_only=True)
class ShapeTuning(ShapeSettings):
    INHERITED = ("llm", "prompts", "features")

    lora: Lora | None = None
