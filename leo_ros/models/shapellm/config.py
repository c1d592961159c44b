"""ShapeLLM's sizes. The defaults are the released model's."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ReconConfig:
    """ReCon++."""

    width: int = 1024
    depth: int = 24
    heads: int = 16
    decoder_depth: int = 4
    points: int = 10_000
    groups: int = 512
    group_size: int = 32
    image_queries: int = 13
    text_queries: int = 3
    teacher_width: int = 1280
    drop_path: float = 0.1
    stop_gradient: bool = False
    """Keep the distillation's gradient out of the local blocks."""
    patch_width: int = 256
    causal: bool = False
    """The patches form a chain, and each sees only those before it."""


SMALL = ReconConfig(width=384, depth=12, heads=6)
BASE = ReconConfig(width=768, depth=12, heads=12)
LARGE = ReconConfig()


@dataclass(frozen=True)
class ProjectorConfig:
    inputs: int = 1024
    outputs: int = 4096
    hidden: tuple[int, ...] = (1024, 2048)
    prompts: int = 32
    used: tuple[bool, ...] = (True, True, True)
    """Which of the position, local and global features reach the LLM."""
