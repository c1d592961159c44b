"""Scene graphs: 3DSSG's, or that of a scene which the robot mapped."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from leo_ros.perception.graph import SceneGraph
from leo_ros.perception.scene import Scene
from leo_ros_training.datasets.files import opened, read_json
from leo_ros_training.datasets.samples import Samples

_SIDES = {
    "left": "to the left of",
    "right": "to the right of",
    "front": "in front of",
}


class Node(NamedTuple):
    label: str
    attributes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Graph:
    scan: str
    nodes: dict[int, Node]
    edges: tuple[tuple[int, str, int], ...]
    """The first object stands in that relation to the second."""

    def name(self, id: int) -> str:
        return f"{self.nodes[id].label}-{id}"

    def only(self, ids: Collection[int]) -> Graph:
        nodes = {id: node for id, node in self.nodes.items() if id in ids}
        edges = tuple(edge for edge in self.edges if edge[0] in nodes and edge[2] in nodes)
        return Graph(self.scan, nodes, edges)


def ssg(root: Path, _: str = "all") -> Samples[Graph]:
    """3DSSG's graph of each 3RScan scan."""
    listed = read_json(path := root / "3DSSG/relationships.json")
    with opened(path):
        edges = {
            x["scan"]: tuple((int(a), _worded(how), int(b)) for a, b, _, how in x["relationships"])
            for x in listed["scans"]
        }
    listed, rows = read_json(path := root / "3DSSG/objects.json"), []
    with opened(path):
        for scan in listed["scans"]:
            nodes = {
                int(x["id"]): Node(x["label"], _attributes(x.get("attributes", {})))
                for x in scan["objects"]
            }
            rows.append((Graph(scan["scan"], nodes, edges.get(scan["scan"], ())), nodes))
    return Samples(Graph.only, rows)


def _attributes(kinds: dict[str, list[str]]) -> tuple[str, ...]:
    return tuple(value for kind, values in kinds.items() if kind != "lexical" for value in values)


def _worded(relation: str) -> str:
    return _SIDES.get(relation, relation)


def mapped(name: str, scene: Scene) -> Graph:
    nodes = {x.id: Node(x.label, (x.color,) if x.color else ()) for x in scene.objects}
    edges = tuple((a, _worded(how), b) for a, how, b in SceneGraph(scene).edges())
    return Graph(name, nodes, edges)
