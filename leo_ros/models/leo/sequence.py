"""LEO's prompt: its words, its order, and the loss on its answer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from leo_ros.models.leo.actions import ActionTokens
from leo_ros.models.tokenizer import Tokenizer

# The released checkpoints were trained on exactly these strings, spaces included.
ROLE = (
    "You are an AI visual assistant situated in a 3D scene. You can perceive (1) an ego-view image "
    "(accessible when necessary) and (2) the objects (including yourself) in the scene (always "
    "accessible). You should properly respond to the USER's instruction according to the given "
    "visual information. "
)
SITUATED = "You are at a selected location in the 3D scene."
IMAGE_PREFIX = "Ego-view image:"
OBJECTS_PREFIX = "Objects (including you) in the scene:"
CAPTION = "Produce a description for the object at the chosen spot in the 3D scene."
NAVIGATE = "The task is navigation. Your goal is to find {} by moving around in the scene."
MANIPULATE = "The task is manipulation. Your goal is to {}."
MAX_INSTRUCTION = 255


@dataclass(frozen=True)
class Prompt:
    """One sample. Text is token ids, without BOS; `image` is (1, width), `scene` (slots, width)."""

    system: Sequence[int]
    image_prefix: Sequence[int]
    image: Tensor | None
    objects_prefix: Sequence[int]
    scene: Tensor
    scene_mask: Tensor
    instruction: Sequence[int]


def acting(tokenizer: Tokenizer, task: str, done: Sequence[int]) -> tuple[list[int], list[int]]:
    """The instruction that asks for the action after `done`, and what its answer opens with."""
    history = "".join(map(tokenizer.piece, done))
    ids = tokenizer.encode(f"USER: {task} Past actions:", ActionTokens(tokenizer.size).ids)
    # Answers were tokenised as text, so a lone space precedes the first action.
    return ids + tokenizer.encode(f"{history}. ASSISTANT:"), tokenizer.encode(history[0])[:-1]


def pack(llm: Any, prompts: Sequence[Prompt], bos: int) -> tuple[Tensor, Tensor]:
    """Left-padded embeddings up to the answer's BOS, and their mask.

    A missing image and padded objects keep their slots, masked. Training counts those slots in
    its positions; generation drops them.
    """
    table = llm.get_input_embeddings()

    def text(*ids: int) -> Tensor:
        return table(torch.tensor(ids, dtype=torch.long, device=table.weight.device))

    rows, masks = [], []
    for prompt in prompts:
        shown = prompt.image is not None
        parts: list[tuple[Tensor, Any]] = [
            (text(bos, *prompt.system), True),
            (text(*prompt.image_prefix), shown),
            (torch.zeros_like(prompt.scene[:1]) if prompt.image is None else prompt.image, shown),
            (text(*prompt.objects_prefix), True),
            (prompt.scene, prompt.scene_mask),
            (text(*prompt.instruction, bos), True),
        ]
        rows.append(torch.cat([part.to(table.weight) for part, _ in parts]))
        masks.append(torch.cat([torch.as_tensor(on).cpu().expand(len(x)) for x, on in parts]))
    embeds, mask = (pad_sequence(x, batch_first=True, padding_side="left") for x in (rows, masks))
    return embeds, mask.to(embeds.device)


def answer_loss(llm: Any, embeds: Tensor, mask: Tensor, answers: Sequence[Sequence[int]]) -> Tensor:
    """(B,): each sample's mean cross-entropy over its answer, which ends with EOS."""
    rows = [torch.tensor(answer, device=embeds.device) for answer in answers]
    targets = pad_sequence(rows, batch_first=True, padding_value=-100)
    given = targets[:, :-1]
    logits = llm(
        inputs_embeds=torch.cat([embeds, llm.get_input_embeddings()(given.clamp(min=0))], 1),
        attention_mask=torch.cat([mask, given >= 0], 1),
        logits_to_keep=targets.shape[1],
    ).logits
    losses = F.cross_entropy(logits.float().transpose(1, 2), targets, reduction="none")
    return losses.sum(1) / (targets >= 0).sum(1)
