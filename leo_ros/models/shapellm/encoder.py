"""ReCon++ from its authors' files, on ONNX Runtime; and zero-shot classification with it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from leo_ros.errors import InputError, ModelError
from leo_ros.models import checkpoints, export, packs, runtime
from leo_ros.models.checkpoints import Weights
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.shapellm import inputs
from leo_ros.models.shapellm.config import ReconConfig
from leo_ros.models.shapellm.folded import folded_recon
from leo_ros.models.shapellm.recon import Recon
from leo_ros.models.sources import locate

HEAD_WIDTH = 64


class Features(NamedTuple):
    position: np.ndarray
    local: np.ndarray
    queries: np.ndarray
    image: np.ndarray
    text: np.ndarray


def recon(weights: Weights, source: str) -> Recon:
    """ReCon++ S, B or L, as the tensors' shapes say."""
    width = checkpoints.size_of(weights, "model.global_query", source)[-1]
    if width % HEAD_WIDTH:
        raise ModelError(f"{source} is {width} wide; ReCon++'s heads are {HEAD_WIDTH} each.")
    config = ReconConfig(
        width=width,
        depth=checkpoints.count(weights, "model.encoder.blocks.local_blocks."),
        heads=width // HEAD_WIDTH,
        decoder_depth=checkpoints.count(weights, "model.decoder.blocks."),
    )
    with torch.device("meta"):
        module = Recon(config)
    return checkpoints.fill(module, weights, source)


def read_recon(source: str) -> Recon:
    """From its authors' file, or from one of `leo train`, which states its own configuration."""
    if not source.endswith(".safetensors") or not packs.is_pack(path := locate(source)):
        return recon(checkpoints.read(source), source)
    config, weights = packs.read(path, ReconConfig)
    with packs.building(weights, path), torch.device("meta"):
        module = Recon(config)
    return checkpoints.fill(module, weights, source)


def recon_graph(module: Recon) -> export.Graph:
    config, rng = module.config, np.random.default_rng(0)
    xyz = rng.normal(size=(config.points, 3))
    xyz *= (0.3, 0.2, 0.1) / np.abs(xyz).max(1, keepdims=True)
    box = inputs.prepare(xyz, rng.uniform(size=xyz.shape), config)
    examples = dict(zip(("patches", "centres"), inputs.group(box.rows[None], config), strict=True))
    ranges, folded = {"batch": (1, 1, 1)}, folded_recon(module)
    return export.Graph("recon", module, examples, Features._fields, ranges, folded=folded)


class PointEncoder:
    def __init__(self, module: Recon, settings: RuntimeSettings = runtime.DEFAULT) -> None:
        self.config = module.config
        self.session = export.session(recon_graph(module), settings)

    @classmethod
    def load(cls, source: str, settings: RuntimeSettings = runtime.DEFAULT) -> PointEncoder:
        return cls(read_recon(source), settings)

    def __call__(self, cloud: inputs.Cloud) -> Features:
        """Each feature has a leading axis of 1."""
        return Features(*self.session(*inputs.group(cloud.rows[None], self.config)))

    def classify(
        self,
        points: np.ndarray,
        colors: np.ndarray | None,
        classes: np.ndarray,
        text_weight: float = 0.5,
    ) -> np.ndarray:
        """(K,) zero-shot scores against the (K, 1280) CLIP ViT-bigG text features of K names.

        The paper weighs the text queries by 0.5, and by 0.3 on ScanObjectNN.
        """
        if classes.ndim != 2 or classes.shape[1] != self.config.teacher_width:
            raise InputError(f"Expected (K, {self.config.teacher_width}) class features.")
        features = self(inputs.prepare(points, colors, self.config))
        shape = features.image[0].mean(0) + text_weight * features.text[0].mean(0)
        return classes @ shape / np.linalg.norm(classes, axis=1)
