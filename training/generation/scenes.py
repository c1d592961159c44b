"""LEO's pipeline: a scene graph goes into a prompt, and the reply is refined against it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from leo_ros_training.datasets.graphs import Graph
from leo_ros_training.generation import prompts
from leo_ros_training.generation.chat import Chat, Reply, conversation
from leo_ros_training.generation.journal import Job, Record
from leo_ros_training.generation.prompts import Brief
from leo_ros_training.generation.refinement import Refiner

SAMPLED = ("scene-captions", "plans")
DRAWS = 4
"""Subgraphs at each rate."""
MOST_RELATIONS = 6
"""Of one object in a prompt. 3DSSG relates nearly every pair."""
_LEAST_TENTHS = {70: 4, 50: 5, 30: 6, 20: 7, 10: 8}
"""From how many objects on a subgraph may keep how little of them: the paper's table 10."""


def rates(objects: int) -> list[float]:
    """The shares of the objects that subgraphs keep. A small graph stays whole."""
    least = next((tenths for size, tenths in _LEAST_TENTHS.items() if objects >= size), None)
    return [1.0] if least is None else [tenths / 10 for tenths in range(least, 10)]


def subgraph(graph: Graph, rate: float, rng: np.random.Generator) -> Graph:
    return graph.only(rng.permutation(list(graph.nodes))[: round(rate * len(graph.nodes))].tolist())


def listing(graph: Graph, rng: np.random.Generator) -> str:
    lines = []
    for id, node in graph.nodes.items():
        own = [f"{how} {graph.name(other)}" for first, how, other in graph.edges if first == id]
        where = "; ".join(own[i] for i in np.sort(rng.permutation(len(own))[:MOST_RELATIONS]))
        looks = f" ({', '.join(node.attributes)})" if node.attributes else ""
        lines.append(f"{graph.name(id)}{looks}" + (f": {where}" if where else ""))
    return "\n".join(lines)


def ask(
    chat: Chat,
    brief: Brief,
    text: str,
    rng: np.random.Generator,
    tokens: int,
    images: Sequence[np.ndarray] = (),
) -> Reply:
    messages = conversation(brief.system, brief.examples, text, images)
    return chat(messages, int(rng.integers(2**31)), tokens)


def jobs(task: str, graphs: Sequence[Graph], tokens: int) -> Iterator[tuple[str, Job]]:
    labels = sorted({node.label for graph in graphs for node in graph.nodes.values()})
    for graph in (graph for graph in graphs if graph.nodes):
        job = partial(_write, task, graph, labels, tokens)
        if task == "object-captions":
            yield from ((f"{graph.scan}|{id}", partial(job, target=id)) for id in graph.nodes)
        elif task in SAMPLED:
            for rate in rates(len(graph.nodes)):
                for draw in range(DRAWS):
                    yield f"{graph.scan}|{rate}|{draw}", partial(job, rate=rate)
        else:
            yield from ((f"{graph.scan}|{draw}", job) for draw in range(DRAWS))


def _write(
    task: str,
    graph: Graph,
    labels: Collection[str],
    tokens: int,
    chat: Chat,
    rng: np.random.Generator,
    rate: float = 1.0,
    target: int | None = None,
) -> Record:
    def rewrite(text: str) -> str:
        reply = ask(chat, prompts.WITHOUT_IDS, text, rng, tokens)
        return reply.text.strip() if reply.whole else ""

    if target is None:
        text = listing(shown := subgraph(graph, rate, rng), rng)
    else:
        edges = tuple(edge for edge in graph.edges if target in edge[::2])
        near = {target, *(id for edge in edges for id in edge[::2])}
        shown = Graph(graph.scan, graph.nodes, edges).only(near)
        text = f"Describe {graph.name(target)}.\n{listing(shown, rng)}"
    brief, refine = prompts.SCENES[task], Refiner(graph, labels, rewrite)
    reply = ask(chat, brief, text, rng, tokens)
    written = dict.fromkeys(prompts.exchanges(brief, reply))
    refined = (refine(exchange, short=task == "questions") for exchange in written)
    samples = [
        {
            "question": x.question,
            "answer": x.answer,
            "objects": refine.named(x.thoughts) if brief.keys else list(shown.nodes),
        }
        for x in refined
        if x
    ]
    made = {"raw": reply.text, "samples": samples, "refined": refine.changes}
    return {"scan": graph.scan, "target": target} | made
