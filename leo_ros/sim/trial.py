"""The agent at work in a simulated world. It is given rendered frames and words, nothing else."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from leo_ros.agent import Agent
from leo_ros.perception.scene import Scene
from leo_ros.sim.arm import SimArm
from leo_ros.sim.camera import Camera
from leo_ros.sim.tasks import Episode
from leo_ros.sim.world import FRONT, World
from leo_ros.skills.loop import Feedback, Manipulator, Planner, Result


def connect(
    agent: Agent, world: World, cameras: Sequence[Camera] = (FRONT,), planner: Planner | None = None
) -> Manipulator:
    """Clears the agent's map, and gives it the world's arm and these cameras."""
    seen = -1.0

    def look(labelled: bool) -> Scene:
        nonlocal seen
        if world.time != seen:
            for camera in cameras:
                agent.observe(world.render(camera)[0])
            seen = world.time
        return agent.scene(labelled)

    agent.reset()
    return Manipulator(planner or agent, SimArm(world), look, lambda: world.time, execute=True)


def play(
    agent: Agent, episode: Episode, feedback: Callable[[Feedback], None] | None = None
) -> list[tuple[str, Result]]:
    """Gives each instruction in turn, within the step limit. Returns how each goal ended."""
    manipulator = connect(agent, episode.world, episode.cameras)
    goals, left = [], episode.max_steps
    while left and (text := episode.instruction()) is not None:
        result = manipulator.run(text, feedback, max_steps=left, conversation=None)
        goals.append((text, result))
        if not result.actions:
            break
        left -= len(result.actions)
    return goals
