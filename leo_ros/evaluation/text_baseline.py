"""The baseline for nano's answers: its LLM, untuned, reading the scene graph as text."""

from __future__ import annotations

import torch

from leo_ros.evaluation.questions import Question
from leo_ros.models import packs
from leo_ros.models.generation import Generator, Search
from leo_ros.models.leo.nano import NanoConfig
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros.skills.facts import WORDING

_EXAMPLES = """Answer in as few words as possible.

Objects:
red cup, 60 cm ahead, 20 cm left, 9 cm in size, left of the blue box
blue box, 50 cm ahead, 5 cm right, 20 cm in size, right of the red cup
green apple, 50 cm ahead, 5 cm right, 8 cm in size, in the blue box
Question: How many cups are there?
Answer: 1
Question: Is there a yellow box?
Answer: no
Question: What is in the blue box?
Answer: green apple
Question: What colour is the cup?
Answer: red
Question: Who owns the cup?
Answer: I cannot tell that from what I see.
Question: Is the red cup left of the blue box?
Answer: yes

Objects:
"""


class TextBaseline:
    def __init__(self, config: NanoConfig) -> None:
        llm, self.tokenizer = packs.base_model(config, torch.float32)
        self.generate = Generator(llm, self.tokenizer.encode("\n")[-1], take=True)

    def matches(self, scene: Scene, question: Question) -> bool:
        prompt, answer = _EXAMPLES + _as_text(scene), ""
        for turn in question.turns:
            prompt += f"Question: {turn}\nAnswer:"
            embeds = self.generate.embed(self.tokenizer.encode(prompt))
            answer = self.tokenizer.decode(self.generate(embeds, Search(max_new_tokens=12)))
            prompt += f"{answer}\n"
        return answer.lower().strip(" .") == question.answer.lower().strip(".")


def _as_text(scene: Scene) -> str:
    graph, lines = SceneGraph(scene), []
    for index, item in enumerate(scene.objects):
        ahead, left = (round(100 * metres) for metres in graph.centers[index, :2])
        side = f"{abs(left)} cm {'left' if left > 0 else 'right'}"
        size = f"{100 * item.size.max():.0f} cm in size"
        parts = [f"{item.color} {item.label}", f"{ahead} cm ahead", side, size]
        if (other := graph.landmark(index)) is not None:
            relation, near = graph.relation(index, other), scene.objects[other]
            parts.append(f"{WORDING.get(relation, relation)} the {near.color} {near.label}")
        lines.append(", ".join(parts) + "\n")
    return "".join(lines)
