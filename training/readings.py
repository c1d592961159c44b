"""Finds how a user's sentence must be read for its task to pass.

A tasks file gives results, and nano learns from readings: a role for each word, and the decisions
about the sentence. So readings are drawn from the model, and the likeliest one that gives the
expected result is kept (learning from denotations).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import torch

from leo_ros.agent import Agent
from leo_ros.errors import LeoError
from leo_ros.evaluation.replay.judge import accepts, judge_action
from leo_ros.evaluation.replay.tasks import Goal, Instruction, Question, Task
from leo_ros.models.leo.nano import Context, Nano
from leo_ros.models.leo.query import CHOICES, GOALS, MOTIONS, TAGS, Query
from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.vocabulary import words
from leo_ros.skills import facts, manipulation
from leo_ros.skills.grounding import Grounder
from leo_ros.skills.search import Search

from .samples import Sample
from .wording import Sentence

_DRAWS, _TRIES = 4000, 300
_DOUBT = {"question": 7.0, "instruction": 14.0, "goal": 14.0}
"""How far, in nats, a reading may lie behind the model's own.

Where the map is at fault and the sentence was read well, some far-fetched reading still gives the
expected result, most easily a short answer. It must not be taught.
"""


def teaches(task: Task) -> bool:
    """Names are SigLIP's, which is frozen, and a refusal or a follow-up has no one reading."""
    if getattr(task, "outcome", None) or getattr(task, "conversation", None):
        return False
    return bool(task.target) if isinstance(task, Goal) else task.kind in _DOUBT


def explain(task: Task, graph: SceneGraph, agent: Agent) -> Sample | None:
    """None if no likely reading passes the task."""
    context, grounder = agent.nano.see(graph, agent.recogniser), Grounder(graph, agent.recogniser)
    for sentence in _readings(agent.nano.model, context, words(task.text), _DOUBT[task.kind]):
        with suppress(LeoError):
            if isinstance(task, Question):
                found = facts.gather(sentence.query, grounder, context.shapes)
                if accepts(task, found.statement):
                    return Sample(sentence, found)
            elif _carries_out(task, sentence.query, grounder):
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


def _readings(
    model: Nano, context: Context, said: Sequence[str], doubt: float
) -> Iterator[Sentence]:
    """The likeliest first."""
    pieces, ends = model.sentence(said)
    with torch.inference_mode():
        features, _ = model.run(context.prompt + pieces, context.tokens, False, use_cache=False)
        tags, choices = model.pointer([features[len(context.prompt) :][ends]])
    logits = [row.float().cpu().numpy() for row in (*(each[0] for each in choices), *tags[0])]
    rng, heat = np.random.default_rng(0), np.linspace(0, 4, _DRAWS)[:, None]
    drawn = [(row + heat * rng.gumbel(size=(_DRAWS, len(row)))).argmax(axis=1) for row in logits]
    readings = np.unique(np.column_stack(drawn), axis=0)
    behind = np.sum([row.max() - row[at] for row, at in zip(logits, readings.T, strict=True)], 0)
    for index in np.argsort(behind, kind="stable")[: min(_TRIES, (behind <= doubt).sum())]:
        reading = readings[index].tolist()
        decided = {name: CHOICES[name][at] for name, at in zip(CHOICES, reading, strict=False)}
        yield Sentence(list(said), [TAGS[at] for at in reading[len(CHOICES) :]], decided)
