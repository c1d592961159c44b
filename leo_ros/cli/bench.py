"""leo bench [NAME]"""

import argparse

from leo_ros.cli.common import Output
from leo_ros.cli.figures import add_options, measure
from leo_ros.cli.suites import BENCHES


def configure(parser: argparse.ArgumentParser) -> None:
    about = f"{', '.join(BENCHES)} (default: all)"
    parser.add_argument("name", metavar="NAME", nargs="?", choices=BENCHES, help=about)
    add_options(parser)


def run(args: argparse.Namespace) -> Output:
    return measure({args.name: BENCHES[args.name]} if args.name else BENCHES, args)
