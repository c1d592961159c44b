"""leo generate TASK --out DIR"""

import argparse

from leo_ros.cli.common import Output, at_least, load, user_path


def add_task(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument("task", choices=("bowls", "piles", "packing", *others))
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S")
    parser.add_argument("--meshes", type=user_path, metavar="DIR", help="textured meshes to pack")


def configure(parser: argparse.ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument("--out", type=user_path, required=True, metavar="DIR")
    parser.add_argument(
        "--episodes", type=at_least(1), default=10, metavar="N", help="seeds to try (default: 10)"
    )


def run(args: argparse.Namespace) -> Output:
    from tqdm import trange

    generate = load("leo_ros.sim.demonstrations").generate
    seeds = trange(args.seed, args.seed + args.episodes, desc=args.task, disable=None)
    folders = [generate(args.task, seed, args.out, args.meshes) for seed in seeds]
    written = [str(folder) for folder in folders if folder]
    text = (
        f"The expert completed {len(written)} of {args.episodes} episodes; they are in {args.out}."
    )
    return Output({"tried": args.episodes, "written": written}, text, 0 if written else 1)
