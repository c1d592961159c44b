"""Finds how a user's sentence must be read for its task to pass.

A tasks file gives results, and nano learns from readings: a role for each word, and the decisions
about the sentence. So readings are drawn from the model, and the likeliest one that gives the
expected result is kept (learning from denotations).
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import torch

from leo_ros.agent import Agent
from leo_ros.errors import LeoError
from leo_ros.evaluation.replay.judge import accepts, judge_action
from leo_ros.evaluation.replay.tasks import Goal, Instruction, Question, Task
from leo_ros.models.leo.nano import Context, Nano
from leo_ros.models.leo.query import CHOICES, GOALS, INTENTS, MOTIONS, TAGS, Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.vocabulary import words
from leo_ros.skills import facts, manipulation
from leo_ros.skills.dialogue import Conversations
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.search import Search

from .samples import Sample
from .wording import Sentence

_DRAWS, _TRIES = 4000, 300
_DOUBT = 7.0
"""How far, in nats, a reading may lie behind the likeliest of its kind.

Where the map is at fault and the sentence was read well, some far-fetched reading still gives the
expected result, most easily a short answer. It must not be taught.
"""
_NO_FACTS = (*MOTIONS, "go", "no_motion", "unsupported", "several", "same", "unknown")
_INTENTS = {
    "question": [intent for intent in INTENTS if intent not in _NO_FACTS],
    "instruction": MOTIONS,
    "goal": GOALS,
}
"""What a task's kind says of its sentence."""


def teaches(task: Task) -> bool:
    """A refusal or a follow-up has no one reading."""
    if getattr(task, "outcome", None) or getattr(task, "conversation", None):
        return False
    return bool(task.target) if isinstance(task, Goal) else task.kind in _INTENTS


def explain(task: Task, graph: SceneGraph, agent: Agent) -> Sample | None:
    """None if no likely reading passes the task."""
    context, grounder = agent.nano.see(graph, agent.recogniser), Grounder(graph, agent.recogniser)
    for sentence in _readings(agent.nano.model, context, task):
        query = Conversations()[None].complete(sentence.query)
        with suppress(LeoError):
            if isinstance(task, Question):
                found = facts.gather(query, grounder, context.shapes)
                if accepts(task, found.statement):
                    return Sample(sentence, found)
            elif _carries_out(task, query, grounder):
                return Sample(sentence)
    return None


def _carries_out(task: Task, query: Query, grounder: Grounder) -> bool:
    if not query.thing.terms:
        return False
    graph = grounder.graph
    if isinstance(task, Instruction) and query.intent in MOTIONS:
        return judge_action(task, manipulation.next_action(query, grounder), graph.scene).passed
    if isinstance(task, Goal) and task.target and query.intent in GOALS:
        targets = Search(query.thing, grounder.recogniser, task.base_radius).targets(graph)
        return any(not task.target.miss(graph.objects[index].center) for index in targets)
    return False


def _readings(model: Nano, context: Context, task: Task) -> Iterator[Sentence]:
    """The model's own, and then the likeliest of the task's kind."""
    said = words(task.text)
    pieces, ends = model.sentence(said)
    with torch.inference_mode():
        features = model.features(context.prompt + pieces, context.tokens)
        tags, choices = model.pointer([features[len(context.prompt) :][ends]])
    logits = [row.float().cpu().numpy() for row in (*(each[0] for each in choices), *tags[0])]
    own = np.array([row.argmax() for row in logits])
    logits[0] = np.where(np.isin(INTENTS, _INTENTS[task.kind]), logits[0], -np.inf)
    rng, heat = np.random.default_rng(0), np.linspace(0, 4, _DRAWS)[:, None]
    drawn = [(row + heat * rng.gumbel(size=(_DRAWS, len(row)))).argmax(axis=1) for row in logits]
    readings = np.unique(np.column_stack(drawn), axis=0)
    behind = np.sum([row.max() - row[at] for row, at in zip(logits, readings.T, strict=True)], 0)
    order = np.argsort(behind, kind="stable")[: min(_TRIES, (behind <= _DOUBT).sum())]
    for reading in (own, *readings[order]):
        decided = {name: CHOICES[name][at] for name, at in zip(CHOICES, reading, strict=False)}
        yield Sentence(list(said), [TAGS[at] for at in reading[len(CHOICES) :]], decided)
