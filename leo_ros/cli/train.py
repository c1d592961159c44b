"""leo train RECIPE"""

import argparse
from pathlib import Path

from leo_ros.cli.common import Output, at_least, load, user_path
from leo_ros.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="nano, nano-tune, parts, parts-unmatched")
    parser.add_argument("--steps", type=at_least(1), metavar="N", help="default: the recipe's")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/RECIPE")
    about = "for nano-tune: folders from leo replay --samples"
    parser.add_argument("--samples", type=user_path, nargs="+", metavar="DIR", help=about)
    parser.add_argument("--profile", help="for nano-tune: whose weights to start from")


def run(args: argparse.Namespace) -> Output:
    out = args.out or Path("runs", args.recipe)
    if args.recipe == "nano-tune" and args.samples:
        load("leo_ros_training.tuning").train(args.samples, out, args.steps, args.profile or "nano")
    elif args.recipe == "nano-tune" or args.samples or args.profile:
        raise InputError("nano-tune needs --samples, and only it takes --samples and --profile")
    else:
        load("leo_ros_training.recipes").train(args.recipe, out, args.steps)
    return Output({"out": str(out)}, f"The weights are in {out}")
