"""leo train [RECIPE]"""

import argparse
from pathlib import Path

from leo_ros.cli.common import Output, at_least, load, user_path
from leo_ros.errors import InputError

_PAPERS = ("data", "from", "with", "config", "set", "show")
"""The options that only the papers' recipes take."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", nargs="?", help="without one, all are listed")
    parser.add_argument("--steps", type=at_least(1), metavar="N", help="default: the recipe's")
    parser.add_argument("--out", type=user_path, metavar="DIR", help="default: runs/RECIPE")
    add = parser.add_argument_group("nano-tune").add_argument
    add("--samples", type=user_path, nargs="+", metavar="DIR", help="from leo replay --samples")
    add("--profile", help="whose weights to start from")
    add = parser.add_argument_group("the papers' recipes").add_argument
    add("--data", type=user_path, metavar="DIR", help="the datasets; see docs/datasets.md")
    add("--from", metavar="PREVIOUS", help="the previous stage's folder, or a file of weights")
    add("--with", action="append", metavar="A,B", help="named overrides, such as an ablation")
    add("--config", type=user_path, metavar="FILE", help="YAML that changes the settings")
    add("--set", action="extend", nargs="+", metavar="KEY=VALUE", help="as optimiser.rate=1e-4")
    add("--show", action="store_true", default=None, help="print the settings, and do not train")


def run(args: argparse.Namespace) -> Output:
    recipes = load("leo_ros_training.recipes")
    if args.recipe is None:
        return _listing(recipes.ABOUT, {k: [*x.overrides] for k, x in recipes.RECIPES.items()})
    name = recipes.known(args.recipe)
    out = args.out or Path("runs", name)
    if (args.samples or args.profile) and name != "nano-tune":
        raise InputError("Only nano-tune takes --samples and --profile.")
    if name in recipes.RECIPES:
        return _paper(args, name, out)
    if given := [option for option in _PAPERS if getattr(args, option) is not None]:
        raise InputError(f"{name} takes no --{given[0]}: that is for the papers' recipes.")
    if name != "nano-tune":
        recipes.train(name, out, args.steps)
    elif args.samples:
        load("leo_ros_training.tuning").train(args.samples, out, args.steps, args.profile or "nano")
    else:
        raise InputError("nano-tune needs --samples.")
    return Output({"out": str(out)}, f"The weights are in {out}")


def _paper(args: argparse.Namespace, name: str, out: Path) -> Output:
    overrides = load("leo_ros_training.papers.overrides")
    named = " ".join(getattr(args, "with") or ()).lower().replace(",", " ").split()
    assigned = [*(args.set or ()), *[f"optimiser.steps={args.steps}"] * bool(args.steps)]
    settings = overrides.resolve(name, getattr(args, "from"), named, args.config, assigned)
    if args.show:
        return Output(
            overrides.described(name, settings), overrides.written(name, settings).strip()
        )
    load("leo_ros_training.papers.runs")  # Says so if the extra is missing.
    scores = load("leo_ros_training.recipes").reproduce(name, settings, args.data, out)
    lines = [f"{figure:26}  {value:.5g}" for figure, value in scores.items()]
    return Output({"out": str(out), **scores}, "\n".join(lines) or f"The weights are in {out}")


def _listing(about: dict[str, str], named: dict[str, list[str]]) -> Output:
    value = [{"recipe": k, "about": x, "with": named.get(k, [])} for k, x in about.items()]
    lines = []
    for name, text in about.items():
        lines.append(f"{name:18} {text}")
        if named.get(name):
            lines.append(f"{'':18} --with {', '.join(named[name])}")
    return Output(value, "\n".join(lines))
