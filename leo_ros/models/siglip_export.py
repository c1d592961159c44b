"""SigLIP's towers in torch, for export."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import SiglipTextModel, SiglipVisionModel, logging

from leo_ros.models import export
from leo_ros.models.siglip import NAME, REVISION, SIZE, tokenize
from leo_ros.models.sources import locate
from leo_ros.models.specs import HUB

SAMPLE_TEXTS = ("ball", "a photo of a blue box", "Two old chairs stand left of the kitchen table.")


class Tower(nn.Module):
    """Pixels (B, 224, 224, 3) from 0 to 255, or token ids (B, 64), to unit vectors."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        model: Any = SiglipVisionModel if kind == "image" else SiglipTextModel
        self.model = model.from_pretrained(checkpoint(), use_safetensors=True)

    def forward(self, x: Tensor) -> Tensor:
        if self.kind == "image":
            x = x.permute(0, 3, 1, 2) / 127.5 - 1
        return F.normalize(self.model(x).pooler_output, dim=-1)


def sample_images() -> np.ndarray:
    """A ball and a box on grey, and two textures. They calibrate int8, and check each export."""
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j][..., None]
    ball = np.where(x * x + y * y < 0.5, (0.7 - 0.3 * (x + y)) * (220, 40, 30), 128)
    box = np.where((abs(x) < 0.7) & (abs(y) < 0.4), (0.8 + 0.2 * x) * (30, 80, 220), 128)
    rng = np.random.default_rng(0)
    textures = [cv2.resize(rng.uniform(0, 255, (n, n, 3)), (SIZE, SIZE)) for n in (5, 24)]
    return np.stack([ball, box, *textures]).round().astype(np.float32)


def checkpoint() -> Path:
    return locate(f"{HUB}{NAME}@{REVISION}", "config.json", "model.safetensors", "tokenizer.json")


def graph(kind: str) -> export.Graph:
    if kind == "image":
        inputs = {"pixels": sample_images()}
    else:
        inputs = {"ids": tokenize(checkpoint() / "tokenizer.json", SAMPLE_TEXTS)}
    logging.set_verbosity_error()  # Each tower would list the other's weights as unused.
    tower = Tower(kind).eval()
    return export.Graph(f"siglip-{kind}", tower, inputs, ("embedding",), {"batch": (1, 1, 1)})


def main(kind: str, precision: str, folder: str) -> None:
    export.write(graph(kind), Path(folder), precision)
    if kind == "text":
        shutil.copyfile(checkpoint() / "tokenizer.json", Path(folder) / "tokenizer.json")
