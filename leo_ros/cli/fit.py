"""leo fit PATH... --out FILE"""

import argparse

from leo_ros.cli.common import Output, output_path
from leo_ros.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        metavar="PATH",
        nargs="+",
        help="a bag, a frame folder, a folder of them or a cloud",
    )
    parser.add_argument(
        "--out", type=output_path(".yaml", ".yml"), metavar="FILE", help="save the model"
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")


def run(args: argparse.Namespace) -> Output:
    from dataclasses import asdict

    from tqdm import tqdm

    from leo_ros.sensors.files import read
    from leo_ros.sim.sensor_files import as_yaml
    from leo_ros.sim.sensor_fit import combine, measure

    if args.out and args.out.exists() and not args.force:
        raise InputError(f"{args.out} exists; add --force to replace it")
    found = {}
    for path, frames in [(path, read(path)) for path in args.paths]:
        found[path] = measure(tqdm(frames, path, unit=" frames", leave=False, disable=None))
        if not found[path]:
            raise InputError(
                f"{path}: no frame is a depth image, or a cloud laid out as one, with enough "
                "readings. A lidar's scan or a merged cloud cannot be fitted"
            )
    model, assumed = combine(list(found.values()))
    text = as_yaml(model, assumed)
    if args.out:
        args.out.write_text(text, "utf-8")
    return Output({"sensor": asdict(model), "assumed": assumed, "recordings": found}, text.rstrip())
