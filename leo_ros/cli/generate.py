"""leo generate TASK --out DIR"""

import argparse

from leo_ros.cli.common import Output, at_least, load, user_path
from leo_ros.errors import InputError

WRITTEN = (
    *("scene-captions", "object-captions", "questions", "dialogues", "plans"),
    *("object-questions", "part-questions"),
)
"""The tasks that a language model writes."""
_FOR_WRITTEN = ("model", "server", "data", "recording", "tokens")


def add_task(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("task", choices=("bowls", "piles", "packing", *others))
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S")
    parser.add_argument("--meshes", type=user_path, metavar="DIR", help="textured meshes to pack")


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser, *WRITTEN)
    parser.add_argument("--out", type=user_path, required=True, metavar="DIR")
    about = "seeds to try (default: 10), or prompts to send (default: all)"
    parser.add_argument("--episodes", type=at_least(1), metavar="N", help=about)
    group = parser.add_argument_group("text that a model writes")
    group.add_argument("--model", help="a folder, or a name on the hub or the server")
    group.add_argument("--server", metavar="URL", help="OpenAI-compatible; its key: $LEO_API_KEY")
    group.add_argument("--data", type=user_path, metavar="DIR", help="with 3DSSG or GAPartNet")
    group.add_argument("--recording", type=user_path, metavar="PATH", help="in place of 3DSSG")
    group.add_argument("--tokens", type=at_least(1), metavar="N", help="a reply (default: 768)")


def run(args: argparse.Namespace) -> Output:
    from tqdm import trange

    if args.task in WRITTEN:
        return _write(args)
    if unused := [name for name in _FOR_WRITTEN if getattr(args, name) is not None]:
        raise InputError(f"{args.task} takes no --{unused[0]}")
    args.episodes = args.episodes or 10
    generate = load("leo_ros.sim.demonstrations").generate
    seeds = trange(args.seed, args.seed + args.episodes, desc=args.task, disable=None)
    folders = [generate(args.task, seed, args.out, args.meshes) for seed in seeds]
    written = [str(folder) for folder in folders if folder]
    text = (
        f"The expert completed {len(written)} of {args.episodes} episodes; they are in {args.out}."
    )
    return Output({"tried": args.episodes, "written": written}, text, 0 if written else 1)


def _write(args: argparse.Namespace) -> Output:
    if not args.model:
        raise InputError(f"{args.task} needs --model, and --server unless the model runs here")
    options = {x: value for x in _FOR_WRITTEN if (value := getattr(args, x)) is not None}
    made = load("leo_ros_training.generation.command").generate(
        args.task, args.out, meshes=args.meshes, count=args.episodes, seed=args.seed, **options
    )
    text = (
        f"{args.out} holds {made['samples']} model-labelled samples from {made['prompts']} prompts."
    )
    if made["refined"]:
        text += (
            f" Corrected or dropped: {', '.join(f'{n} {x}' for x, n in made['refined'].items())}."
        )
    return Output(made, text, 0 if made["samples"] else 1)
