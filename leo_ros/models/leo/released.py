"""The paper's LEO at full size, on the live object map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from leo_ros.errors import InputError, ModelError, NotFound
from leo_ros.models import checkpoints, export, llm, runtime
from leo_ros.models.generation import Generator, Search
from leo_ros.models.leo import actions, inputs, loading, sequence
from leo_ros.models.leo.actions import ActionTokens, TablePose
from leo_ros.models.leo.encoders import Encoders, image_graph
from leo_ros.models.leo.model import Leo
from leo_ros.models.runtime import RuntimeSettings
from leo_ros.models.specs import LeoSpec, require_task
from leo_ros.models.tokenizer import Tokenizer, checked, dialogue
from leo_ros.perception.scene import Scene

PROMPT_TOKENS = 450
REPETITION_PENALTY = 3.0


class Step(NamedTuple):
    """A pick and its place, in the scene's frame, with the height of what lies at each."""

    pick: TablePose
    place: TablePose
    heights: tuple[float, float] = (0.0, 0.0)


def memory_needed(spec: LeoSpec) -> float:
    tokens = PROMPT_TOKENS + spec.beams * spec.max_new_tokens
    return llm.memory_needed(llm.read_config(spec.llm, "llama"), spec.bits, tokens)


def load(spec: LeoSpec, settings: RuntimeSettings = runtime.DEFAULT) -> ReleasedLeo:
    """What is cheap to check comes before the base model's 13 GB are fetched or read."""
    runtime.providers(settings)
    place = llm.placement(settings, spec.bits, torch.bfloat16)
    config = llm.read_config(spec.llm, "llama")
    loading.check_base(config, spec.llm)
    llm.require_memory(spec.llm, memory_needed(spec), place)
    trained = checkpoints.read(spec.checkpoint)
    leo = loading.trained_parts(config, trained, f"{spec.checkpoint} (on {spec.llm})")
    leo.pointnet = loading.pointnet(checkpoints.read(spec.pointnet), spec.pointnet)
    model = ReleasedLeo(leo, spec, settings)
    base = checkpoints.read_folder(spec.llm)
    leo.llm_model = model.generate.llm = loading.merged_llm(config, base, trained, place, spec.llm)
    return model


class ReleasedLeo:
    def __init__(self, leo: Leo, spec: LeoSpec, settings: RuntimeSettings) -> None:
        self.leo, self.spec = leo, spec
        self.tokenizer = Tokenizer(spec.llm)
        self.actions = ActionTokens(self.tokenizer.size)
        self.generate = Generator(leo.llm_model, self.tokenizer.eos, take=True)
        self.encoders = Encoders(leo, settings)
        self.image_encoder = self.clip = None
        if bool(spec.clip) != bool(leo.config.clip_features):
            fault = "does not use CLIP fusion: remove" if spec.clip else "uses CLIP fusion: set"
            raise ModelError(f"{spec.checkpoint} {fault} `clip` in the profile.")
        if spec.clip:
            from leo_ros.models.clip_text import ClipText

            self.clip = ClipText(spec.clip)
        if spec.image_encoder:
            if not {"navigate", "manipulate"} & set(spec.trained_tasks()):
                raise ModelError(
                    f"{spec.checkpoint} was not trained on images, which come with actions. "
                    "Remove `image_encoder` from the profile."
                )
            module = loading.image_encoder(checkpoints.read(spec.image_encoder), spec.image_encoder)
            self.image_encoder = export.session(image_graph(module), settings)

    def answer(
        self,
        text: str,
        scene: Scene,
        history: Sequence[tuple[str, str]] = (),
        situation: str | None = None,
    ) -> str:
        """Answer, describe, plan or chat.

        A `situation`, such as "You are facing the desk.", also tells it where the sensor is.
        """
        require_task(self.spec, "answer")
        ids = self._asked(text, history)
        if situation is None:
            return self._talk(ids, scene, "", None)
        situation = f"{sequence.SITUATED} {checked(situation)}"
        return self._talk(ids, scene, situation, scene.viewpoint[:3, 3])

    def caption(self, scene: Scene, object_id: int) -> str:
        """Describe one object in its surroundings."""
        require_task(self.spec, "caption")
        target = next((item for item in scene.objects if item.id == object_id), None)
        if target is None:
            raise NotFound(f"There is no object {object_id}.")
        return self._talk(self._asked(sequence.CAPTION), scene, sequence.SITUATED, target.center)

    def in_scan(
        self,
        text: str,
        scene: Scene,
        pose: np.ndarray,
        situation: str = "",
        history: Sequence[tuple[str, str]] = (),
    ) -> str:
        """Answer a dataset's sample: `scene` and the agent's (7,) `pose` are taken as they are."""
        ids = self._asked(text, history)
        return self._say(self._prompt(ids, situation, scene, np.eye(4), pose, None))

    def navigate(
        self, goal: str, scene: Scene, image: np.ndarray | None = None, past: Sequence[str] = ()
    ) -> str:
        """The next of `actions.MOVES` towards the object `goal`. The scene's z must be up."""
        require_task(self.spec, "navigate")
        moves = [*["stop"] * actions.HISTORY, *past][-actions.HISTORY :]
        done = [self.actions.encode_move(move) for move in moves]
        task = sequence.NAVIGATE.format(checked(goal))
        pose = inputs.agent_pose(scene.viewpoint)
        (token,) = self._act(task, done, scene, pose, image, [self.actions.move_ids])
        return self.actions.decode_move(token)

    def manipulate(
        self, goal: str, scene: Scene, image: np.ndarray | None = None, past: Sequence[Step] = ()
    ) -> Step | None:
        """The next pick and place, or None when done. The scene must be in the arm's frame."""
        require_task(self.spec, "manipulate")
        idle = Step(actions.NOWHERE, actions.NOWHERE)
        steps = [*[idle] * actions.HISTORY, *past][-actions.HISTORY :]
        done = [x for step in steps for pose in step[:2] for x in self.actions.encode_pose(pose)]
        task = sequence.MANIPULATE.format(checked(goal))
        tokens = self._act(task, done, scene, inputs.NO_POSE, image, self.actions.pose_ids * 2)
        if tokens == self.actions.encode_pose(actions.NOWHERE) * 2:
            return None
        pick, place = self.actions.decode_pose(tokens[:3]), self.actions.decode_pose(tokens[3:])
        return Step(pick, place, (_height(scene, pick), _height(scene, place)))

    def _asked(self, text: str, history: Sequence[tuple[str, str]] = ()) -> list[int]:
        limit = sequence.MAX_INSTRUCTION
        return dialogue(self.tokenizer, text, history, limit, reserved=self.actions.ids)

    def _talk(self, ids: list[int], scene: Scene, situation: str, at: np.ndarray | None) -> str:
        to_scan = inputs.scan_frame(scene)
        pose = inputs.NO_POSE.copy()
        if at is not None:
            pose[:3] = to_scan[:3, :3] @ at + to_scan[:3, 3]
        return self._say(self._prompt(ids, situation, scene, to_scan, pose, None))

    def _say(self, prompt: torch.Tensor) -> str:
        seen = (self.tokenizer.bos,)
        search = Search(self.spec.beams, self.spec.max_new_tokens, REPETITION_PENALTY, seen)
        return self.tokenizer.decode(self.generate(prompt, search))

    def _act(
        self,
        task: str,
        done: list[int],
        scene: Scene,
        pose: np.ndarray,
        image: np.ndarray | None,
        choices: list[range],
    ) -> list[int]:
        ids, opening = sequence.acting(self.tokenizer, task, done)
        if len(ids) > sequence.MAX_INSTRUCTION:
            raise InputError(f"The goal takes more than {sequence.MAX_INSTRUCTION} tokens.")
        prompt = self._prompt(ids, sequence.SITUATED, scene, np.eye(4), pose, image)
        space = self.generate.embed(opening)
        return self.generate(torch.cat([prompt, space]), Search(choices=choices))

    @torch.inference_mode()
    def _prompt(
        self,
        instruction: list[int],
        situation: str,
        scene: Scene,
        transform: np.ndarray,
        pose: np.ndarray,
        image: np.ndarray | None,
    ) -> torch.Tensor:
        leo, encode = self.leo, self.tokenizer.encode
        clouds, locations = inputs.scene_objects(scene, transform, leo.config)
        slots = leo.config.scene.max_objects
        features, locations = (
            np.pad(x, ((0, slots - len(x)), (0, 0)))[None]
            for x in (self.encoders.objects(clouds), locations)
        )
        real = np.arange(slots) < len(clouds)
        encoded = torch.from_numpy(self.encoders.scene(features, locations, real[None], pose[None]))
        clip = seen = None
        if self.clip:
            clip = torch.from_numpy(self.clip([self.tokenizer.decode(instruction)]))
        if image is not None and self.image_encoder:
            (pooled,) = self.image_encoder(inputs.ego_image(image)[None])
            seen = leo.image_token(torch.from_numpy(pooled), clip)[0]
        system = encode(sequence.ROLE + situation, self.actions.ids)
        if len(system) > PROMPT_TOKENS:
            raise InputError(f"The situation takes more than {PROMPT_TOKENS} tokens.")
        prompt = sequence.Prompt(
            system,
            encode(sequence.IMAGE_PREFIX),
            seen,
            encode(sequence.OBJECTS_PREFIX),
            leo.scene_tokens(encoded, clip)[0],
            torch.tensor([True, *real.tolist()]),
            instruction,
        )
        embeds, mask = sequence.pack(leo.llm_model, [prompt], self.tokenizer.bos)
        return embeds[mask]


def _height(scene: Scene, pose: TablePose) -> float:
    """The top of what lies within a centimetre of `pose`; the table is at 0."""
    xyz = np.concatenate([np.zeros((0, 3)), *(item.points for item in scene.objects)])
    return float(xyz[np.hypot(*(xyz[:, :2] - pose[:2]).T) < 0.01, 2].max(initial=0))
