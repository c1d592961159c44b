"""The sizes of the small ShapeLLM, and where its weights are."""

from __future__ import annotations

from dataclasses import dataclass

from leo_ros.models.leo.config import LoraConfig
from leo_ros.models.shapellm.config import ProjectorConfig, ReconConfig
from leo_ros.models.siglip import WIDTH

DENSE_FILE, LANGUAGE_FILE = "dense.safetensors", "shapellm.safetensors"
_RECON = ReconConfig(
    width=128,
    depth=4,
    heads=4,
    decoder_depth=2,
    points=1024,
    groups=32,
    image_queries=3,
    text_queries=2,
    teacher_width=WIDTH,
    drop_path=0.0,
    patch_width=64,
)
_PROJECTOR = ProjectorConfig(128, 576, (256,), prompts=1)
_LORA = LoraConfig(8, 16, ("q_proj", "v_proj", "down_proj"), layers=tuple(range(10, 30)))


@dataclass(frozen=True)
class DenseConfig:
    widths: tuple[int, ...] = (32, 64, 96, 160)
    depth: int = 3


@dataclass(frozen=True)
class LanguageConfig:
    base: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    revision: str = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
    recon: ReconConfig = _RECON
    projector: ProjectorConfig = _PROJECTOR
    lora: LoraConfig | None = _LORA
    taps: tuple[int, ...] = (4, 10)
    """The reader takes the LLM's states after this many layers, all below the adapters."""
    reader_width: int = 192
    reader_layers: int = 2
