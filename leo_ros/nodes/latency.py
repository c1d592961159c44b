"""Round trips to the running nodes, while they map the simulated camera's stream."""

from __future__ import annotations

from leo_ros.errors import LeoError
from leo_ros.evaluation.timing import race
from leo_ros.msg import Status
from leo_ros.nodes.client import Client
from leo_ros.nodes.description import describe
from leo_ros.nodes.local import Processes, private_domain


def benchmark(episodes: int = 15, profile: str = "nano") -> dict[str, float]:
    nodes = describe({"camera": "sim", "profile": profile, "scene_timeout": 600})
    with (
        private_domain(),
        Processes(nodes) as processes,
        Client(timeout=600, watch=processes.check) as client,
    ):

        def require(status: Status) -> None:
            if status.code != Status.OK:
                raise LeoError(status.message)

        instruction = "put the red block in the green bowl"
        requests = {
            "ros_act_ms": lambda: require(client.manipulate(instruction).status),
            "ros_count_ms": lambda: require(client.ask("How many bowls are there?").status),
            "ros_caption_ms": lambda: require(client.ask("Describe the scene.").status),
        }
        return race(requests, episodes)
