"""What a profile can say. docs/profiles.md describes each field."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NewType

from leo_ros.errors import ModelError
from leo_ros.models.runtime import RuntimeSettings

Source = NewType("Source", str)
"""A file or folder on disk, or `hf://[datasets/]owner/name[@revision][/file]` on the hub."""
HUB = "hf://"
Bits = Literal[32, 16, 8, 4]
LeoTask = Literal["caption", "answer", "navigate", "manipulate"]
ShapeTask = Literal["answer", "ground"]


@dataclass(frozen=True)
class LeoSpec:
    """A LEO checkpoint in its authors' layout, and what it was trained on top of."""

    checkpoint: Source
    pointnet: Source
    llm: Source
    image_encoder: Source | None = None
    clip: Source | None = None
    tasks: tuple[LeoTask, ...] | None = None
    bits: Bits = 16
    beams: int = 5
    max_new_tokens: int = 255

    def trained_tasks(self) -> tuple[str, ...]:
        """The stated tasks, else those of the release that has this name."""
        path = Path(self.checkpoint)
        name = (path.parent if path.name == "pytorch_model.bin" else path).stem
        return self.tasks or (("caption",) if name == "align" else ("caption", "answer"))


@dataclass(frozen=True)
class ShapeSpec:
    """A ShapeLLM folder in its authors' layout, and its ReCon++ file."""

    checkpoint: Source
    encoder: Source
    tasks: tuple[ShapeTask, ...] | None = None
    bits: Bits = 16
    beams: int = 5
    max_new_tokens: int = 512

    def trained_tasks(self) -> tuple[str, ...]:
        """The stated tasks, else those of the release that has this name."""
        parts = "gapartnet" in self.checkpoint.lower()
        return self.tasks or (("answer", "ground") if parts else ("answer",))


@dataclass(frozen=True)
class Profile:
    name: str
    acting: Path = Path(__file__).parents[1] / "weights" / "nano"
    """The folder of nano's weights."""
    parts: Path = Path(__file__).parents[1] / "weights" / "parts"
    """The folder of the small ShapeLLM, which grounds parts."""
    head: Literal["pointer", "tokens"] = "pointer"
    """What gives the motions: geometry after the pointer head, or the paper's action tokens."""
    runtime: RuntimeSettings = RuntimeSettings()  # noqa: RUF009 (it is frozen)
    scene_model: LeoSpec | None = None
    """Talks about the scene. None: nano does."""
    object_model: ShapeSpec | None = None
    """Talks about one object. None: the small ShapeLLM does."""
    point_encoder: Source | None = None
    """The ReCon++ that `leo eval` scores as a classifier. None: that of `object_model`."""


def require_task(spec: LeoSpec | ShapeSpec, task: str) -> None:
    if task not in spec.trained_tasks():
        raise ModelError(
            f"{spec.checkpoint} was not trained to {task}, only to "
            f"{' and '.join(spec.trained_tasks())}. If it was, list its `tasks` in the profile."
        )
