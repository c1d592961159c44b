"""leo chat PATH"""

import argparse
import sys

from leo_ros.cli.common import Output, failure_output
from leo_ros.cli.outputs import answer_output
from leo_ros.cli.recording import Recording, add_recording
from leo_ros.errors import InputError, NotFound


def configure(parser: argparse.ArgumentParser) -> None:
    add_recording(parser, picture=False)
    parser.epilog = "Reads one question a line from standard input, until its end (Ctrl-D)."


def run(args: argparse.Namespace) -> Output:
    agent = Recording(args).agent
    prompt = "> " if sys.stdin.isatty() else ""
    turns = []
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        print(prompt, end="", file=sys.stderr, flush=True)
        for question in map(str.strip, lines):
            if question:
                try:
                    reply = answer_output(agent.ask(question))
                except (InputError, NotFound) as error:
                    reply = failure_output(error)
                turns.append({"question": question, **reply.value})
                print(reply.text, flush=True)
            print(prompt, end="", file=sys.stderr, flush=True)
    return Output(turns)
