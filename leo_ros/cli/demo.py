"""leo demo"""

import argparse

from leo_ros.cli import common
from leo_ros.cli.common import Output
from leo_ros.cli.outputs import action_output, answer_output, objects_output, parts_output
from leo_ros.errors import InputError

HOUSE = 1001
QUESTIONS = {
    "tabletop": "How many bowls are there?",
    "drawers": "Where is the handle of the top drawer?",
}
INSTRUCTIONS = {
    "tabletop": "Put the red block in the green bowl.",
    "drawers": "Open the top drawer.",
    "navigation": "Find a bed.",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", choices=INSTRUCTIONS, default="tabletop")
    parser.add_argument("--question", metavar="TEXT", help="on the tabletop, or at the drawers")
    parser.add_argument("--instruction", metavar="TEXT")
    parser.add_argument("--seed", type=common.at_least(0), metavar="S", help="of the house")
    parser.add_argument(
        "--out",
        type=common.picture_path,
        default="leo-demo.png",
        metavar="FILE",
        help="the picture (default: leo-demo.png); the animation goes beside it, as .gif",
    )
    common.add_profile(parser)


def run(args: argparse.Namespace) -> Output:
    foreign = "seed" if args.kind in QUESTIONS else "question"
    if getattr(args, foreign) is not None:
        raise InputError(f"the {args.kind} demo takes no --{foreign}")
    if args.instruction is None:
        args.instruction = INSTRUCTIONS[args.kind]
    return _arm(args) if args.kind in QUESTIONS else _navigation(args)


def _navigation(args: argparse.Namespace) -> Output:
    demo = common.load("leo_ros.nodes.house_demo")
    animation, seed = args.out.with_suffix(".gif"), HOUSE if args.seed is None else args.seed
    scene, object_id, label, pose, travelled = demo.run_demo(
        args.instruction, seed, args.out, animation, args.profile
    )
    objects = objects_output(scene)
    value = {
        "objects": objects.value,
        "instruction": args.instruction,
        "object_id": object_id,
        "pose": pose,
        "travelled": travelled,
        "picture": str(args.out),
        "animation": str(animation),
    }
    text = (
        f"{objects.text}\n\nInstruction: {args.instruction}\n"
        f"Result:      at the {label} (id {object_id}) after {travelled:.1f} m\n\n"
        f"Picture:     {args.out}\nAnimation:   {animation}"
    )
    return Output(value, text)


def _arm(args: argparse.Namespace) -> Output:
    args.question = QUESTIONS[args.kind] if args.question is None else args.question
    demo = common.load("leo_ros.nodes.demo")
    animation = args.out.with_suffix(".gif")
    task = "chest" if args.kind == "drawers" else "demo"
    scene, reply, step, steps, parts = demo.run_demo(
        args.question, args.instruction, args.out, animation, args.profile, task
    )
    objects, answer = objects_output(scene), answer_output(reply)
    action = action_output(step, scene)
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
    said = answer.text
    if args.kind == "drawers":
        found = parts_output(parts, scene.frame_id)
        value["parts"], said = found.value["parts"], f"{said}\nGrounded:    {found.text}"
    text = (
        f"{objects.text}\n\nQuestion:    {args.question}\nAnswer:      {said}\n\n"
        f"Instruction: {args.instruction}\nAction:      {action.text}\n"
        f"Result:      done after {steps} motion{'s' * (steps != 1)} of the arm\n\n"
        f"Picture:     {args.out}\nAnimation:   {animation}"
    )
    return Output(value, text)
