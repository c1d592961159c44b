"""leo demo"""

import argparse

from leo_ros.cli import common
from leo_ros.cli.common import Output


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--question", default="How many bowls are there?", metavar="TEXT")
    parser.add_argument(
        "--instruction", default="Put the red block in the green bowl.", metavar="TEXT"
    )
    parser.add_argument(
        "--out",
        type=common.picture_path,
        default="leo-demo.png",
        metavar="FILE",
        help="the picture (default: leo-demo.png)",
    )
    common.add_profile(parser)


def run(args: argparse.Namespace) -> Output:
    demo = common.load("leo_ros.nodes.demo")
    scene, reply, step = demo.run_demo(args.question, args.instruction, args.out, args.profile)
    objects, answer = common.objects_output(scene), common.answer_output(reply)
    action = common.action_output(step, scene)
    value = {
        "objects": objects.value,
        "question": args.question,
        "answer": answer.value,
        "instruction": args.instruction,
        "action": action.value,
        "picture": str(args.out),
    }
    text = (
        f"{objects.text}\n\nQuestion:    {args.question}\nAnswer:      {answer.text}\n\n"
        f"Instruction: {args.instruction}\nAction:      {action.text}\n\nPicture:     {args.out}"
    )
    return Output(value, text)
