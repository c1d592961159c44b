"""leo train RECIPE"""

import argparse
from pathlib import Path

from leo_ros.cli.common import Output, at_least, load


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="nano")
    parser.add_argument("--steps", type=at_least(1), metavar="N", help="default: the recipe's")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/RECIPE")


def run(args: argparse.Namespace) -> Output:
    out = args.out or Path("runs", args.recipe)
    load("leo_ros_training.recipes").train(args.recipe, out, args.steps)
    return Output({"out": str(out)}, f"The weights are in {out}")
