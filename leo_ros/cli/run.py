"""leo run COMMAND..."""

import argparse
import os
import signal

from leo_ros.cli.common import Output
from leo_ros.errors import InputError
from leo_ros.nodes.transport import allow_large_messages


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "leo run COMMAND [ARGUMENT...]"


def run(args: argparse.Namespace) -> Output:
    command = args.rest[1:] if args.rest[:1] == ["--"] else args.rest
    if not command or not command[0]:
        raise InputError("give a command, as in: leo run python my_script.py")
    allow_large_messages()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would pass that on.
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise InputError(f"{command[0]}: {error.strerror}") from error
