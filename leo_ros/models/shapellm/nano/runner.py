"""Runs the small ShapeLLM's language side: ReCon++ on ONNX Runtime, the LLM on torch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.shapellm import boxes, inputs
from leo_ros.models.shapellm.encoder import PointEncoder
from leo_ros.models.shapellm.nano.model import BOXING, NAMING, ShapeNano
from leo_ros.models.shapellm.nano.request import Request, assemble
from leo_ros.perception.vocabulary import words


class ShapeRunner:
    """Not thread-safe."""

    def __init__(self, folder: Path, settings: RuntimeSettings) -> None:
        self.model, self._settings = ShapeNano.load(folder), settings
        self.device = self.model.settle(settings)
        self.model.recon.cpu()

    @cached_property
    def encoder(self) -> PointEncoder:
        return PointEncoder(self.model.recon, self._settings)

    @torch.inference_mode()
    def read(self, said: Sequence[str]) -> Request:
        (prompt, tokens), (sentence, ends) = self.model.unseeing(), self.model.sentence(said)
        states = self.model.features(prompt + sentence, tokens)
        # A carrier that was never named would rule out the part that was.
        decided = self.model.reader.decide(states[len(prompt) :][ends], wary=["carrier.kind"])
        return assemble(said, *decided)

    def cloud(
        self, points: np.ndarray, colors: np.ndarray | None, viewpoint: np.ndarray | None
    ) -> inputs.Cloud:
        return inputs.prepare(points, colors, self.model.config.recon, viewpoint)

    @torch.inference_mode()
    def say(
        self, cloud: inputs.Cloud, said: Sequence[str], notes: Sequence[str] = (), draft: str = ""
    ) -> str:
        features = (torch.from_numpy(x).to(self.device) for x in self.encoder(cloud))
        return self.model.say(*self.model.see(*features), said, notes, draft)

    def name(self, cloud: inputs.Cloud) -> str:
        """What the points look like: "white microwave"."""
        return self.say(cloud, words(NAMING))

    def write_boxes(self, cloud: inputs.Cloud, said: Sequence[str]) -> np.ndarray:
        """The paper's head: (K, 8, 3) corners, written as digits."""
        return cloud.to_input(boxes.parse(self.say(cloud, said, [BOXING])))
