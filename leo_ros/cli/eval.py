"""leo eval SUITE"""

import argparse

from leo_ros.cli.common import Output
from leo_ros.cli.figures import add_options, measure
from leo_ros.cli.suites import EVALS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", metavar="SUITE", choices=EVALS, help=", ".join(EVALS))
    add_options(parser)


def run(args: argparse.Namespace) -> Output:
    return measure({args.suite: EVALS[args.suite]}, args)
