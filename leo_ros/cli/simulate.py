"""leo simulate TASK"""

import argparse
from typing import Any

from leo_ros.cli.common import Output, add_profile, load, output_path
from leo_ros.cli.generate import add_task


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    add_profile(parser)
    parser.add_argument("--split", choices=("seen", "unseen"), default="seen")
    parser.add_argument(
        "--out", type=output_path(".gif"), metavar="FILE", help="save an animation (.gif)"
    )


def run(args: argparse.Namespace) -> Output:
    episode = load("leo_ros.sim.tasks").make_episode(args.task, args.split, args.seed, args.meshes)

    from leo_ros.agent import Agent
    from leo_ros.sim.animation import Film
    from leo_ros.sim.trial import play

    film = Film().follow(episode.world) if args.out else None

    def caption(feedback: Any) -> None:
        if film:
            asked = film.caption[0] if feedback.step else episode.instruction() or ""
            film.caption = asked, feedback.stage

    goals = [
        {"instruction": text, "code": r.code.value, "message": r.message, "steps": len(r.actions)}
        for text, r in play(Agent(args.profile), episode, caption)
    ]
    if film:
        film.save(args.out)
    rows = ["{instruction}: {code} after {steps} steps. {message}".format(**g) for g in goals]
    text = "\n".join([*map(str.strip, rows), f"reward {episode.reward():.2f}"])
    return Output({"reward": episode.reward(), "goals": goals}, text)
