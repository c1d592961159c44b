"""leo ask PATH QUESTION"""

import argparse

from leo_ros.cli.common import Output, at_least
from leo_ros.cli.outputs import answer_output
from leo_ros.cli.recording import Recording, add_recording

WHOLE_CLOUD = 0


def configure(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    parser.add_argument("question", metavar="QUESTION")
    parser.add_argument(
        "--object",
        type=object_id,
        metavar="ID",
        help="ask the object model about one id of `leo segment`, or the 'whole' cloud",
    )


def object_id(text: str) -> int:
    return WHOLE_CLOUD if text == "whole" else at_least(1)(text)


def run(args: argparse.Namespace) -> Output:
    from leo_ros.agent import check_text

    check_text(args.question)
    recording = Recording(args)
    if args.object is None:
        recording.get_ready()
    answer = recording.agent.ask(args.question, object_id=args.object)
    caption = f"{args.question}\n{answer.text}"
    recording.save_picture(recording.agent.scene(look=False), caption=caption)
    return answer_output(answer)
