"""What `leo eval` and `leo bench` share: their options, and calling a row of `suites`."""

from __future__ import annotations

import argparse
import inspect
import os
from pathlib import Path
from typing import Any

from leo_ros.cli.common import Output, at_least, load
from leo_ros.errors import InputError

OPTIONS = (
    "episodes", "seed", "data", "profile", "sensor", "skills", "corruptions", "strengths", "report",
    "plot", "protocol", "masks", "variant", "judge", "server",
)  # fmt: skip


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--episodes", type=at_least(1), metavar="N", help="scenes, frames or runs")
    parser.add_argument("--seed", type=at_least(0), metavar="S")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="the public recordings (default: $LEO_DATA)"
    )
    parser.add_argument("--profile", help="a name or a file (default: nano)")


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    if args.data and not args.data.is_dir():
        raise InputError(f"--data {args.data}: no such folder")
    return {name: x for name in OPTIONS if (x := getattr(args, name, None)) is not None}


def call(suite: str, row: str, given: dict[str, Any], offered: dict[str, Any]) -> dict[str, float]:
    """The row's function must take all that is `given`. It gets what it takes of `offered`."""
    module, _, name = row.partition(":")
    function = getattr(load(module), name)
    takes = inspect.signature(function).parameters
    if unused := [name for name in given if name not in takes]:
        raise InputError(f"{suite} takes no --{unused[0]}")
    options = {name: value for name, value in offered.items() if name in takes} | given
    if "data" in takes and "data" not in options and takes["data"].default is not None:
        options["data"] = _default_data(suite)
    return {name: float(value) for name, value in function(**options).items()}


def table(figures: dict[str, float]) -> Output:
    width = max(map(len, figures), default=0)
    lines = {name: f"{name:{width}}  {value:.5g}" for name, value in figures.items()}
    for name in figures:
        if lines.pop(f"{name}_paper", None):
            lines[name] = f"{lines[name]:{width + 12}}  paper {figures[f'{name}_paper']:.5g}"
    return Output(figures, "\n".join(lines.values()))


def public_data() -> Path | None:
    beside_checkout = Path(__file__).resolve().parents[3] / "shared" / "data"
    path = Path(os.environ.get("LEO_DATA", beside_checkout))
    return path if path.is_dir() else None


def _default_data(suite: str) -> Path:
    if (path := public_data()) is None:
        raise InputError(f"{suite} needs the public recordings: give their folder with --data")
    return path
