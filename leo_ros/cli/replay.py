"""leo replay PATH"""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leo_ros.cli import common
from leo_ros.cli.common import Output, output_path, user_path
from leo_ros.cli.outputs import objects_output
from leo_ros.cli.recording import add_recording, camera_choice
from leo_ros.errors import InputError

if TYPE_CHECKING:
    from leo_ros.evaluation.replay.tasks import TasksFile
    from leo_ros.sensors.playback import Playback

OFFLINE = ("rate", "report", "results", "junit", "baseline", "write_tasks", "samples")


def configure(parser: argparse.ArgumentParser) -> None:
    add_recording(parser, picture=False)

    def option(name: str, kind: Callable[[str], Any], metavar: str, about: str) -> None:
        parser.add_argument(name, type=kind, metavar=metavar, help=about)

    option("--tasks", user_path, "FILE", "what should happen; the exit status says if it did")
    option("--start", _number(0), "SECONDS", "leave out what was recorded before")
    option("--end", _number(0), "SECONDS", "and after")
    option("--rate", _number(0.01), "HZ", "the most frames a second to map (default: 10)")
    option("--report", output_path(".html"), "FILE", "write the report")
    option("--results", output_path(".json"), "FILE", "write what --json prints")
    option("--junit", output_path(".xml"), "FILE", "write JUnit XML")
    option("--baseline", user_path, "FILE", "earlier results; a task that regressed fails the run")
    option("--write-tasks", output_path(".yaml", ".yml"), "FILE", "write a starting tasks file")
    option("--samples", user_path, "DIR", "write the tasks as samples for leo train")
    about = "play the camera, /tf and /clock to the live nodes instead"
    parser.add_argument("--publish", action="store_true", help=about)
    option("--speed", _number(0.01), "FACTOR", "of --publish (default: 1)")


def run(args: argparse.Namespace) -> Output:
    from leo_ros.evaluation.replay.tasks import TasksFile, load_tasks
    from leo_ros.sensors.playback import Playback

    _check(args)
    settings = load_tasks(args.tasks) if args.tasks else TasksFile()
    given = {key: getattr(args, key) for key in ("start", "end", "rate")}
    settings = replace(settings, **{key: x for key, x in given.items() if x is not None})
    settings = replace(settings, camera=replace(settings.camera, **camera_choice(args)))
    end = math.inf if settings.end is None else settings.end
    if end < settings.start:
        raise InputError(f"the end, {end:g} s, lies before the start, {settings.start:g} s")
    path = user_path(args.path)
    with Playback(path, settings.camera, settings.start, end, settings.rate) as playback:
        if args.publish:
            sent = common.load("leo_ros.nodes.bag_player").publish(playback, args.speed or 1.0)
            return Output({"published": sent}, f"Published {sum(sent.values())} messages.")
        return _evaluate(args, playback, settings)


def _check(args: argparse.Namespace) -> None:
    """Before the work starts."""
    for name in ("tasks", *OFFLINE) if args.publish else ():
        if getattr(args, name):
            raise InputError(f"--publish scores nothing, so it takes no --{name.replace('_', '-')}")
    if args.speed and not args.publish:
        raise InputError("--speed needs --publish; without it, a replay runs as fast as it can")
    for name in ("junit", "baseline", "samples"):
        if getattr(args, name) and not args.tasks:
            raise InputError(f"--{name} needs --tasks")
    for new in (args.write_tasks, args.samples):
        if new and new.exists():
            raise InputError(f"{new} exists. Choose another name.")
    if args.baseline and args.results and args.baseline.resolve() == args.results.resolve():
        raise InputError("--results would replace the baseline; choose another name")


def _evaluate(args: argparse.Namespace, playback: Playback, settings: TasksFile) -> Output:
    from leo_ros.agent import Agent
    from leo_ros.evaluation.replay import exhibits, results, session, starter, summary

    baseline = args.baseline and results.load_results(args.baseline)
    agent = Agent(args.profile)
    shown = exhibits.Exhibits(settings.tasks) if args.report else None
    samples = args.samples and common.load("leo_ros_training.recordings").SampleWriter(agent)
    with session.Progress(playback) as progress:
        witnesses = [each for each in (progress, shown, samples) if each is not None]
        done = session.Session(agent, playback, settings, witnesses).run()
    value = summary.summarise(done, baseline)
    text = results.results_text(value)
    if not settings.tasks:
        text = f"{objects_output(done.scene).text}\n\n{text}"
    if args.results:
        _write(args.results, json.dumps(value, indent=1) + "\n")
    if args.junit:
        args.junit.write_bytes(results.junit(value))
    if shown:
        _write(args.report, shown.page(done, value))
    if args.write_tasks:
        _write(args.write_tasks, starter.starting_file(done))
    if samples:
        text += f"\n{samples.save(args.samples)} samples are in {args.samples}"
    return Output(value, text, 0 if value["passed"] else 1)


def _write(path: Path, text: str) -> None:
    path.write_text(text, "utf-8", errors="replace")


def _number(least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= float(text) <= 1e6:
            raise argparse.ArgumentTypeError(f"must be from {least:g} to 1000000")
        return float(text)

    return number
