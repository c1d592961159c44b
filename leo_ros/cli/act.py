"""leo act PATH INSTRUCTION"""

import argparse

from leo_ros.cli.common import Output
from leo_ros.cli.outputs import action_output
from leo_ros.cli.recording import Recording, add_recording


def configure(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    parser.add_argument("instruction", metavar="INSTRUCTION")


def run(args: argparse.Namespace) -> Output:
    from leo_ros.agent import check_text
    from leo_ros.skills.strokes import Stroke

    check_text(args.instruction)
    recording = Recording(args)
    recording.get_ready()
    scene = recording.agent.scene()
    action = recording.agent.act(args.instruction, scene)
    parts = [action.part] if isinstance(action, Stroke) else []
    recording.save_picture(scene, action, args.instruction, parts)
    return action_output(action, scene)
