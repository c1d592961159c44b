"""Finds the subcommand, runs it, and turns its result or its failure into output and an exit code.

A subcommand is a module with `configure(parser)` and `run(args) -> Output`. Only the chosen one is
imported, and it imports what is heavy inside `run`.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from contextlib import nullcontext, redirect_stdout
from importlib import import_module

from leo_ros.cli.common import failure_output
from leo_ros.errors import LeoError

COMMANDS = {
    "demo": "start the nodes at a simulated table, at drawers or in a house, and film a goal",
    "segment": "find the objects in a recording",
    "ask": "answer a question about a recording",
    "chat": "hold a dialogue about a recording",
    "act": "turn an instruction into poses: to pick and place, push, open or close",
    "ground": "find a part such as a handle: its box, its joint and a grasp",
    "replay": "score a recording against a tasks file, or play it to the nodes",
    "compare": "compare the results of two replays",
    "simulate": "carry out a task with the simulated arm or base",
    "generate": "write a scripted expert's demonstrations, or have a model write training text",
    "data": "say what a folder lacks of the papers' datasets, and where to get it",
    "fit": "fit the simulators' sensor model to recordings",
    "eval": "score the system on a suite",
    "bench": "time the system beside its peers",
    "export": "write the encoders as ONNX, and check them against torch",
    "doctor": "check ROS, the GPU, the weights and the camera",
    "train": "train a model",
    "test": "run the linters and the tests of a checkout",
    "run": "run a command inside leo's environment",
}
PASS_THROUGH = ("test", "run")
"""These take the rest of the command line as it is, in `args.rest`."""


def main(argv: list[str] | None = None) -> int:
    args = _parse(sys.argv[1:] if argv is None else argv)
    try:
        with redirect_stdout(sys.stderr) if args.json else nullcontext():
            output = args.run(args)
        if args.json or output.text:
            print(_json(output.value) if args.json else output.text, flush=True)
        return int(output.code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (LeoError, OSError) as error:
        print(f"leo: {error}", file=sys.stderr)
        failure = failure_output(error)
        if args.json:
            print(_json(failure.value))
        return failure.code
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="leo", description="LEO and ShapeLLM for real robots.")
    about_json = "print one JSON value on standard output"
    parser.add_argument("--json", action="store_true", help=about_json)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    chosen = next((word for word in argv if not word.startswith("-")), None)
    rest: list[str] = []
    for name, about in COMMANDS.items():
        command = commands.add_parser(name, help=about, description=about)
        if name != chosen:
            continue
        module = import_module(f"leo_ros.cli.{name}")
        module.configure(command)
        command.set_defaults(run=module.run)
        after = argv.index(name) + 1
        if name not in PASS_THROUGH:
            command.add_argument(
                "--json", action="store_true", default=argparse.SUPPRESS, help=about_json
            )
        elif argv[after:] not in (["-h"], ["--help"]):
            argv, rest = argv[:after], argv[after:]
    return parser.parse_args(argv, argparse.Namespace(rest=rest))


def _json(value: object) -> str:
    """Strict JSON: NumPy values become lists and numbers, and NaN becomes null."""
    loose = json.dumps(value, default=lambda item: item.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None))
