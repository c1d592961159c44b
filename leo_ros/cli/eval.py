"""leo eval SUITE"""

import argparse

from leo_ros.cli.common import Output, load, output_path
from leo_ros.cli.figures import add_options, call, given_options, public_data, table
from leo_ros.cli.suites import EVALS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", metavar="SUITE", choices=EVALS, help=", ".join(EVALS))
    add_options(parser)
    parser.add_argument("--sensor", help="a sensor model for the simulated camera: real, or a file")
    group = parser.add_argument_group("robustness")
    group.add_argument("--skills", type=_names, metavar="A,B", help="default: all")
    group.add_argument("--corruptions", type=_names, metavar="A,B", help="default: all")
    group.add_argument("--strengths", type=_numbers, metavar="X,Y", help="default: 1,3")
    group.add_argument("--report", type=output_path(".html"), metavar="FILE", help="save curves")
    group = parser.add_argument_group("scaling")
    group.add_argument("--plot", type=output_path(".png", ".svg"), metavar="FILE", help="save one")
    group = parser.add_argument_group("the papers' benchmarks")
    group.add_argument("--protocol", help="blind (default), or published: the authors' quirks")
    group.add_argument("--masks", help="ScanNet's objects: mask3d (default) or truth")
    group.add_argument("--variant", help="a test set of zero-shot, or a corruption of mm-vet")
    group.add_argument("--judge", metavar="MODEL", help="marks the answers of mm-vet")
    group.add_argument("--server", metavar="URL", help="the judge's, if OpenAI-compatible")


def run(args: argparse.Namespace) -> Output:
    if args.sensor is not None:
        args.sensor = load("leo_ros.sim.sensor_files").load_sensor(args.sensor)
    if args.suite == "robustness":
        args.data = args.data or public_data()
    return table(call(args.suite, EVALS[args.suite], given_options(args), {}))


def _names(text: str) -> list[str]:
    if not (names := text.lower().replace("-", "_").replace(",", " ").split()):
        raise argparse.ArgumentTypeError("is empty")
    return names


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(
            "must be numbers with commas between, as 0.5,1,2"
        ) from None
