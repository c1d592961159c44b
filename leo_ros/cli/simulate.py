"""leo simulate TASK"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

from leo_ros.cli.common import Output, add_profile, load, output_path, user_path
from leo_ros.cli.generate import add_task
from leo_ros.errors import InputError, NotFound

if TYPE_CHECKING:
    from leo_ros.agent import Agent

GOAL = "Find a bed."


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser, "house")
    add_profile(parser)
    parser.add_argument("--split", choices=("seen", "unseen"), default="seen")
    parser.add_argument("--instruction", metavar="TEXT", help=f"in the house (default: {GOAL})")
    parser.add_argument("--sensor", metavar="NAME", help="a sensor model's name or file")
    parser.add_argument(
        "--out", type=output_path(".gif"), metavar="FILE", help="save an animation (.gif)"
    )
    parser.add_argument(
        "--bag", type=user_path, metavar="DIR", help="record what the agent sees, as a ROS 2 bag"
    )


def run(args: argparse.Namespace) -> Output:
    for foreign in ("out", "meshes") if args.task == "house" else ("instruction",):
        if getattr(args, foreign) is not None:
            raise InputError(f"the task {args.task} takes no --{foreign}")
    sensor = load("leo_ros.sim.sensor_files").load_sensor(args.sensor) if args.sensor else None
    return _house(args, sensor) if args.task == "house" else _tabletop(args, sensor)


def _tabletop(args: argparse.Namespace, sensor: Any) -> Output:
    episode = load("leo_ros.sim.tasks").make_episode(args.task, args.split, args.seed, args.meshes)

    from leo_ros.sim.animation import Film
    from leo_ros.sim.trial import play

    film = Film().follow(episode.world) if args.out else None

    def caption(feedback: Any) -> None:
        if film:
            asked = film.caption[0] if feedback.step else episode.instruction() or ""
            film.caption = asked, feedback.stage

    with _agent(args) as agent:
        results = play(agent, episode.through(sensor, args.seed), caption)
    goals = [
        {"instruction": text, "code": r.code.value, "message": r.message, "steps": len(r.actions)}
        for text, r in results
    ]
    if film:
        film.save(args.out)
    rows = ["{instruction}: {code} after {steps} steps. {message}".format(**g) for g in goals]
    text = "\n".join([*map(str.strip, rows), f"reward {episode.reward():.2f}"])
    return Output({"reward": episode.reward(), "goals": goals}, text)


def _house(args: argparse.Namespace, sensor: Any) -> Output:
    home = load("leo_ros.sim.house").make_house(args.seed)

    import numpy as np

    from leo_ros.evaluation.navigation import MAX_STEPS
    from leo_ros.sim.outing import drive
    from leo_ros.sim.rover import RADIUS, Rover

    start = np.array([*home.spots.reshape(-1, 2)[home.clearance.argmax()], 0])
    rover, text = Rover(home, start, args.seed, sensor), args.instruction or GOAL
    with _agent(args) as agent:
        *_, last = islice(drive(agent, rover, agent.search(text, RADIUS)), MAX_STEPS)
    if last.stage != "arrived" or last.target is None:
        raise NotFound(f"I have not found it in {MAX_STEPS} steps.")
    value = {"instruction": text, "object_id": last.target.id, "pose": rover.odometry}
    summary = f"{text}: at the {last.target.label} after {rover.travelled:.1f} m"
    return Output(value | {"travelled": rover.travelled}, summary)


@contextmanager
def _agent(args: argparse.Namespace) -> Iterator[Agent]:
    """With --bag, every frame that it observes is recorded, however the episode ends."""
    from leo_ros.agent import Agent
    from leo_ros.sensors.recorder import Recorder

    class Recorded(Agent):
        def observe(self, frame: Any, *others: Any, **named: Any) -> Any:
            recorder.write(frame)
            return super().observe(frame, *others, **named)

    if not args.bag:
        yield Agent(args.profile)
        return
    agent = Recorded(args.profile)
    with Recorder(args.bag) as recorder:
        yield agent
