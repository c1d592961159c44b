"""leo test [PYTEST ARGUMENT...]"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from leo_ros.cli.common import Output
from leo_ros.errors import LeoError

ROOT = Path(__file__).resolve().parents[2]
CHECKS = {
    "ruff check": ["-m", "ruff", "check", "."],
    "ruff format": ["-m", "ruff", "format", "--check", "."],
    "mypy": ["-m", "mypy"],
    "import layers": ["-c", "from importlinter.cli import lint_imports_command as run; run()"],
}
PYTEST = ["-m", "pytest", "--dist=loadgroup", "--no-loadscope-reorder"]
"""test/conftest.py makes the groups, and puts them in order."""
WHOLE_SUITE = ["--numprocesses=2", "--durations=15"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "leo test [PYTEST ARGUMENT...]"
    parser.epilog = "With arguments, only pytest runs, and in one process unless they hold -n 2."


def run(args: argparse.Namespace) -> Output:
    if not (ROOT / "pyproject.toml").exists():
        raise LeoError("the tests are not installed; run ./leo test in a checkout")
    with ThreadPoolExecutor(1) as aside:
        checks = {name: aside.submit(_check, CHECKS[name]) for name in CHECKS if not args.rest}
        tests = subprocess.run(
            [sys.executable, *PYTEST, *(args.rest or WHOLE_SUITE)],
            cwd=ROOT,
            env={"OMP_NUM_THREADS": "1", **os.environ},  # Two pools of threads would fight.
            stdout=sys.stdout,
        )
    passed = {}
    for name, check in checks.items():
        print(f"leo: {name}\n{check.result().stdout}", end="", flush=True)
        passed[name] = check.result().returncode == 0
    passed["pytest"] = tests.returncode == 0
    failed = [name for name in passed if not passed[name]]
    return Output(passed, f"Failed: {', '.join(failed)}" if failed else "All passed.", bool(failed))


def _check(arguments: list[str]) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
