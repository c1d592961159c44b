"""A sample about a scene as LEO trains on it, and the frozen encoders that it goes through."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from leo_ros.errors import InputError
from leo_ros.models.clip_text import ClipText
from leo_ros.models.leo import inputs, sequence
from leo_ros.models.leo.actions import ActionTokens, Step
from leo_ros.models.leo.config import LeoConfig
from leo_ros.models.leo.image_encoder import ImageEncoder
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.tokenizer import Tokenizer, dialogue
from leo_ros.perception.scene import SceneObject
from leo_ros_training.datasets.samples import SceneSample, arranged
from leo_ros_training.papers import features
from leo_ros_training.papers.language import SHOWN, Text
from leo_ros_training.papers.settings import LeoSettings

MAX_ANSWER = 256
SIZES = LeoConfig()
Drawn = tuple[SceneObject, int]
"""An object, and the seed that draws its points. Inference uses 0."""


class Example(NamedTuple):
    system: list[int]
    instruction: list[int]
    answer: list[int]
    objects: list[tuple[bytes, Drawn]]
    locations: np.ndarray
    pose: np.ndarray
    image: tuple[bytes, np.ndarray] | None
    clip: np.ndarray | None


class Reader:
    def __init__(
        self,
        settings: LeoSettings,
        tokenizer: Tokenizer,
        pointnet: PointNet,
        image_encoder: ImageEncoder | None = None,
        clip: ClipText | None = None,
    ) -> None:
        self.tokenizer, self.actions = tokenizer, ActionTokens(tokenizer.size)
        self.device, self._draws = torch.device("cpu"), settings.draws
        self.pointnet, self._image_encoder = pointnet, image_encoder
        limit = settings.speed.cache_gb
        self.objects = features.Cache("pointnet", pointnet, limit, self._objects)
        self.images = image_encoder and features.Cache(
            "convnext", image_encoder, limit, self._images
        )
        self._clip = clip and features.Cache("clip", clip.model, limit, clip)

    def prepare(self, sample: SceneSample, rng: np.random.Generator) -> Example:
        sample = arranged(sample, SIZES.scene.max_objects, rng, "train")
        situation = sample.situations[rng.integers(len(sample.situations))]
        system = self.tokenizer.encode(sequence.ROLE + situation, self.actions.ids)
        instruction, answer = self._words(sample, rng)
        draw = int(rng.integers(self._draws))
        objects = [(features.key(x.points, x.colors, draw), (x, draw)) for x in sample.objects]
        boxes = [inputs.object_location(x.points) for x in sample.objects]
        locations = np.array(boxes, np.float32).reshape(-1, 6)
        image = clip = None
        if self.images and sample.image is not None:
            image = features.key(sample.image), sample.image
        if self._clip:
            said = self.tokenizer.decode(instruction)
            (clip,) = self._clip([(features.key(said), said)])
        return Example(system, instruction, answer, objects, locations, sample.pose, image, clip)

    def text(self, example: Example) -> Text:
        """As at inference: an absent image and padded objects take no positions."""
        encode, bos = self.tokenizer.encode, self.tokenizer.bos
        text = Text().add([bos, *example.system])
        if example.image:
            text.add([*encode(sequence.IMAGE_PREFIX), SHOWN])
        text.add(encode(sequence.OBJECTS_PREFIX) + [SHOWN] * (1 + len(example.objects)))
        return text.add([*example.instruction, bos]).add(example.answer, taught=True)

    def _words(self, sample: SceneSample, rng: np.random.Generator) -> tuple[list[int], list[int]]:
        tokenizer, reserved, limit = self.tokenizer, self.actions.ids, sequence.MAX_INSTRUCTION
        if sample.action is None:
            answer = tokenizer.encode(sample.answers[rng.integers(len(sample.answers))], reserved)
            ids = dialogue(tokenizer, sample.instruction, sample.history, limit, reserved=reserved)
        else:
            done = [token for action in sample.past for token in self._tokens(action)]
            ids, opening = sequence.acting(tokenizer, sample.instruction, done)
            answer = opening + self._tokens(sample.action)
            if len(ids) > limit:
                raise InputError(f"The goal of {sample.id} takes more than {limit} tokens.")
        return ids, [*answer, tokenizer.eos][:MAX_ANSWER]

    def _tokens(self, action: str | Step) -> list[int]:
        if isinstance(action, str):
            return [self.actions.encode_move(action)]
        return [token for pose in action for token in self.actions.encode_pose(pose)]

    def _objects(self, drawn: list[Drawn]) -> np.ndarray:
        clouds = []
        for item, seed in drawn:
            rng = np.random.default_rng(seed)
            chosen = inputs.draw_points(len(item.points), SIZES.pointnet.points, rng)
            clouds.append(inputs.object_cloud(item.points, item.colors, chosen))
        grouped = inputs.group(np.stack(clouds), SIZES.pointnet)
        return features.run(self.pointnet, self.device, *grouped).cpu().numpy()

    def _images(self, images: list[np.ndarray]) -> np.ndarray:
        assert self._image_encoder
        scaled = np.stack([inputs.ego_image(image) for image in images])
        return features.run(self._image_encoder, self.device, scaled).cpu().numpy()
