"""What `leo eval` and `leo bench` share: their options, and calling a row of `suites`."""

from __future__ import annotations

import argparse
import inspect
import os
from pathlib import Path

from leo_ros.cli.common import Output, at_least, load
from leo_ros.errors import InputError

OPTIONS = (
    "episodes",
    "seed",
    "data",
    "profile",
    "sensor",
    "skills",
    "corruptions",
    "strengths",
    "report",
    "protocol",
    "masks",
    "variant",
    "judge",
    "server",
)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--episodes", type=at_least(1), metavar="N", help="scenes, frames or runs")
    parser.add_argument("--seed", type=at_least(0), metavar="S")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="the public recordings (default: $LEO_DATA)"
    )
    parser.add_argument("--profile", help="a name or a file (default: nano)")


def measure(rows: dict[str, str], args: argparse.Namespace) -> Output:
    given = {name: x for name in OPTIONS if (x := getattr(args, name, None)) is not None}
    if args.data and not args.data.is_dir():
        raise InputError(f"--data {args.data}: no such folder")
    calls = []
    for suite, row in rows.items():
        module, _, name = row.partition(":")
        function = getattr(load(module), name)
        takes = inspect.signature(function).parameters
        options = {name: value for name, value in given.items() if name in takes}
        if "data" in takes and "data" not in options and takes["data"].default is not None:
            options["data"] = _default_data(suite)
        calls.append((function, options))
    if unused := [name for name in given if all(name not in options for _, options in calls)]:
        raise InputError(f"{' and '.join(rows)} takes no --{unused[0]}")
    figures: dict[str, float] = {}
    for function, options in calls:
        figures |= {name: float(value) for name, value in function(**options).items()}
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
