"""leo bench [NAME]"""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from leo_ros.cli import figures
from leo_ros.cli.common import Output
from leo_ros.cli.suites import BENCHES, ON_REQUEST
from leo_ros.errors import LeoError


def configure(parser: argparse.ArgumentParser) -> None:
    about = f"{', '.join(BENCHES)} (default: all but {', '.join(ON_REQUEST) or 'none'})"
    parser.add_argument("name", metavar="NAME", nargs="?", choices=BENCHES, help=about)
    figures.add_options(parser)


def run(args: argparse.Namespace) -> Output:
    given, found = figures.given_options(args), figures.public_data()
    offered = {"data": found} if found else {}
    if args.name:
        return figures.table(figures.call(args.name, BENCHES[args.name], given, offered))
    if "data" not in offered | given:
        print("leo: no --data, so simulated frames stand in for recorded ones", file=sys.stderr)
    measured: dict[str, float] = {}
    broken = False
    for name in (name for name in BENCHES if name not in ON_REQUEST):
        start = time.monotonic()
        try:
            # A process each, so that none inherits another's memory or dies of its crash.
            with ProcessPoolExecutor(1, get_context("spawn")) as apart:
                measured |= apart.submit(_call, name, BENCHES[name], offered | given).result()
            print(f"leo: {name} took {time.monotonic() - start:.0f} s", file=sys.stderr)
        except Exception as error:
            unforeseen = not isinstance(error, LeoError)
            cause = f"{type(error).__name__}: {error}" if unforeseen else error
            print(f"leo: {name} is left out: {cause}", file=sys.stderr)
            broken |= unforeseen
    return figures.table(measured)._replace(code=int(broken or not measured))


def _call(name: str, row: str, offered: dict[str, Any]) -> dict[str, float]:
    os.dup2(2, 1)  # Standard output is for the figures.
    return figures.call(name, row, {}, offered)
