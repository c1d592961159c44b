"""leo data DIR [DATASET...]"""

import argparse
import os

from leo_ros.cli.common import Output, load, user_path
from leo_ros.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=user_path, metavar="DIR", help="see docs/datasets.md")
    parser.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all")


def run(args: argparse.Namespace) -> Output:
    from tqdm import tqdm

    if not args.folder.is_dir():
        raise InputError(f"{args.folder}: no such folder")
    root = args.folder.resolve()
    findings = load("leo_ros_training.datasets.catalog").check(root, args.datasets)
    found = list(tqdm(findings, "checking", unit=" splits", leave=False, delay=1, disable=None))
    rows = [
        f"{x.state:8}  {x.dataset:22}  {x.split:5}  {x.samples or '':>7}  "
        + x.message.replace(f"{root}{os.sep}", "")
        for x in found
    ]
    code = any(x.state != "ready" for x in found)
    return Output([x._asdict() for x in found], "\n".join(row.rstrip() for row in rows), code)
