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
        help="the picture (default: leo-demo.png); the animation goes beside it, as .gif",
    )
    common.add_profile(parser)


def run(args: argparse.Namespace) -> Output:
    demo = common.load("leo_ros.nodes.demo")
    animation = args.out.with_suffix(".gif")
    scene, reply, step, steps = demo.run_demo(
        args.question, args.instruction, args.out, animation, args.profile
    )
    objects, answer = common.objects_output(scene), common.answer_output(reply)
    action = common.action_output(step, scene)
    value = {
        "objects": objects.value,
        "question": args.question,
        "answer": answer.value,
        "instruction": args.instruction,
        "action": action.value,
        "steps": steps,
        "picture": str(args.out),
        "animation": str(animation),
    }
    text = (
        f"{objects.text}\n\nQuestion:    {args.question}\nAnswer:      {answer.text}\n\n"
        f"Instruction: {args.instruction}\nAction:      {action.text}\n"
        f"Result:      done after {steps} motion{'s' * (steps != 1)} of the arm\n\n"
        f"Picture:     {args.out}\nAnimation:   {animation}"
    )
    return Output(value, text)
