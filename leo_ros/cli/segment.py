"""leo segment PATH"""

import argparse

from leo_ros.cli.common import Output
from leo_ros.cli.outputs import objects_output
from leo_ros.cli.recording import Recording, add_recording


def configure(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    parser.add_argument("--labels", action="store_true", help="name the objects too (loads SigLIP)")


def run(args: argparse.Namespace) -> Output:
    recording = Recording(args)
    scene = recording.agent.scene(look=args.labels)
    recording.save_picture(scene)
    objects = objects_output(scene)
    return Output({"frame_id": scene.frame_id, "objects": objects.value}, objects.text)
