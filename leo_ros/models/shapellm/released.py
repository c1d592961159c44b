"""The paper's ShapeLLM at full size: questions about one object's points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leo_ros.errors import ModelError, NotFound
from leo_ros.models import checkpoints, llm, runtime
from leo_ros.models.generation import Generator, Search
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.shapellm import boxes, inputs, loading
from leo_ros.models.shapellm.encoder import PointEncoder, read_recon
from leo_ros.models.shapellm.projector import Projector
from leo_ros.models.sources import member
from leo_ros.models.specs import ShapeSpec, require_task
from leo_ros.models.tokenizer import Tokenizer, dialogue

# The released checkpoints were trained on exactly this string.
OPENING = (
    "A chat between a curious user and an artificial intelligence assistant. The assistant gives "
    "helpful, detailed, and polite answers to the user's questions. USER: "
)
ANSWER_ROOM = 256
"""Tokens of the context that the dialogue leaves free for the answer."""
PROMPT_TOKENS = 1536
ENCODER_BYTES = 2.6e9
"""ReCon++-L in fp32, with its activations."""


@dataclass(frozen=True, eq=False)
class Reply:
    text: str
    boxes: np.ndarray
    """(K, 8, 3) corners. Like those in `text`, they are in the frame and metres of the points."""


def memory_needed(spec: ShapeSpec) -> float:
    config = llm.read_config(spec.checkpoint, "llava")
    width = loading.projector_config(config, spec.checkpoint).inputs
    tokens = PROMPT_TOKENS + spec.beams * spec.max_new_tokens
    return llm.memory_needed(config, spec.bits, tokens) + ENCODER_BYTES * (width / 1024) ** 2


def load(spec: ShapeSpec, settings: RuntimeSettings = runtime.DEFAULT) -> ReleasedShapeLLM:
    """What is cheap to check comes before the LLM's 13 GB are fetched or read."""
    source = spec.checkpoint
    runtime.providers(settings)
    place = llm.placement(settings, spec.bits, torch.float16)
    llm.require_memory(source, memory_needed(spec), place)
    config = llm.read_config(source, "llava")
    tokenizer = Tokenizer(source)
    module = read_recon(spec.encoder)
    if module.config.width != config.mm_hidden_size:
        raise ModelError(
            f"{spec.encoder} is the wrong encoder: it is {module.config.width} wide, and {source} "
            f"was trained on one that is {config.mm_hidden_size}."
        )
    encoder = PointEncoder(module, settings)
    encoder.config = replace(module.config, points=getattr(config, "sample_points_num", 10_000))
    del module
    parts = loading.projector_and_llm(config, checkpoints.read_folder(source), place, source)
    return ReleasedShapeLLM(spec, tokenizer, encoder, *parts)


class ReleasedShapeLLM:
    def __init__(
        self,
        spec: ShapeSpec,
        tokenizer: Tokenizer,
        encoder: PointEncoder,
        projector: Projector,
        model: Any,
    ) -> None:
        self.spec, self.tokenizer = spec, tokenizer
        self.encoder, self.projector = encoder, projector
        self.generate = Generator(model, tokenizer.eos, take=True)
        self.context: int = model.config.max_position_embeddings
        self._before = [tokenizer.bos, *tokenizer.encode(OPENING)]
        self._after: list[int] = []
        if getattr(model.config, "mm_use_pt_start_end", False):
            added = checkpoints.read_json(member(spec.checkpoint, "added_tokens.json"))
            # The slow tokenizer strips the space before an added token.
            self._before = [tokenizer.bos, *tokenizer.encode(OPENING.strip()), added["<pt_start>"]]
            self._after = [added["<pt_end>"]]
        self._last: tuple[np.ndarray, Tensor] | None = None

    def answer(
        self,
        text: str,
        points: np.ndarray,
        colors: np.ndarray | None = None,
        viewpoint: np.ndarray | None = None,
        history: Sequence[tuple[str, str]] = (),
    ) -> Reply:
        """Ask about (N, 3) points. Without `viewpoint`, z must be up and the front face -x."""
        require_task(self.spec, "answer")
        cloud = inputs.prepare(points, colors, self.encoder.config, viewpoint)
        # Earlier answers go back to the model as it wrote them.
        history = [(q, boxes.convert(a, cloud.from_input, 2)) for q, a in history]
        embed = self.generate.embed
        head = torch.cat([embed(self._before), self._point_tokens(cloud), embed(self._after)])
        limit = self.context - len(head) - ANSWER_ROOM
        ids = dialogue(self.tokenizer, text, history, limit, opening="\n")
        room = min(self.spec.max_new_tokens, self.context - len(head) - len(ids))
        seen = (*self._before, 0, *self._after, *ids)
        search = Search(self.spec.beams, room, seen=seen)
        said = self.tokenizer.decode(self.generate(torch.cat([head, embed(ids)]), search))
        return Reply(boxes.convert(said, cloud.to_input, 4), cloud.to_input(boxes.parse(said)))

    def ground(
        self,
        text: str,
        points: np.ndarray,
        colors: np.ndarray | None = None,
        viewpoint: np.ndarray | None = None,
    ) -> Reply:
        """`answer`, for a question about where parts are. The reply has at least one box."""
        require_task(self.spec, "ground")
        reply = self.answer(text, points, colors, viewpoint)
        if not len(reply.boxes):
            raise NotFound(f"The model gave no box. It said: {reply.text}")
        return reply

    def classify(
        self, points: np.ndarray, colors: np.ndarray | None, classes: np.ndarray
    ) -> np.ndarray:
        """See `PointEncoder.classify`."""
        return self.encoder.classify(points, colors, classes)

    @torch.inference_mode()
    def _point_tokens(self, cloud: inputs.Cloud) -> Tensor:
        if self._last is None or not np.array_equal(self._last[0], cloud.rows):
            model = self.generate.llm
            features = (torch.from_numpy(x).to(model.device) for x in self.encoder(cloud)[:3])
            self._last = cloud.rows, self.projector(*features)[0].to(model.dtype)
        return self._last[1]
