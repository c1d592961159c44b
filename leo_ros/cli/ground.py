"""leo ground PATH TEXT"""

import argparse

from leo_ros.cli.common import Output
from leo_ros.cli.outputs import parts_output
from leo_ros.cli.recording import Recording, add_recording


def configure(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    parser.add_argument("text", metavar="TEXT", help='such as "the handle of the top drawer"')


def run(args: argparse.Namespace) -> Output:
    from leo_ros.agent import check_text

    check_text(args.text)
    recording = Recording(args)
    scene = recording.agent.scene()
    parts = recording.agent.ground(args.text, scene)
    recording.save_picture(scene, caption=args.text, parts=parts)
    return parts_output(parts, scene.frame_id)
