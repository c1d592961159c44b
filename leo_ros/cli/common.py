"""What the subcommands share: their result, their imports and their arguments' types."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from leo_ros.errors import Ambiguous, InputError, LeoError, ModelError, NotFound

ROS_MODULES = ("rclpy", "tf2_msgs", "leo_ros.msg", "builtin_interfaces", "diagnostic_msgs")
EXIT_CODES = {Ambiguous: 4, InputError: 2, NotFound: 3, ModelError: 5, LeoError: 1, OSError: 1}


class Output(NamedTuple):
    """What a subcommand prints with and without --json, and its exit code."""

    value: Any = None
    text: str = ""
    code: int = 0


def load(module: str) -> ModuleType:
    """Imports a module that may need ROS or an extra, and says so if that is missing."""
    try:
        return import_module(module)
    except ImportError as error:
        name = error.name or ""
        if name == "leo_ros" or name.startswith(ROS_MODULES) or name.endswith("_msgs"):
            raise LeoError(
                f"this needs ROS 2 and the built package ({error}). Use ./leo in a checkout, or "
                "source the workspace in which colcon built leo_ros"
            ) from error
        raise LeoError(f"{error}; the extras sim and train may provide it") from error


def at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def output_path(*suffixes: str) -> Callable[[str], Path]:
    """A file to write. It is checked before the work starts, not after it."""

    def checked(text: str) -> Path:
        path = user_path(text)
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"must end in {' or '.join(suffixes)}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
        return path

    return checked


picture_path = output_path(".png", ".jpg", ".jpeg")


def add_profile(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", default="nano", help="a name or a file (default: nano)")


def failure_output(error: LeoError | OSError) -> Output:
    kind = next(kind for kind in EXIT_CODES if isinstance(error, kind))
    return Output({"error": kind.__name__, "message": str(error)}, str(error), EXIT_CODES[kind])
