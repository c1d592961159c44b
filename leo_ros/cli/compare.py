"""leo compare OLD NEW"""

import argparse

from leo_ros.cli.common import Output, user_path
from leo_ros.evaluation.replay.results import compare, comparison_text, load_results


def configure(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        about = "a file from leo replay --results"
        parser.add_argument(name, type=user_path, metavar=name.upper(), help=about)


def run(args: argparse.Namespace) -> Output:
    comparison = compare(load_results(args.old), load_results(args.new))
    return Output(comparison, comparison_text(comparison), int(comparison["regressions"] > 0))
