"""leo test [PYTEST ARGUMENT...]"""

import argparse
import subprocess
import sys
from pathlib import Path

from leo_ros.cli.common import Output
from leo_ros.errors import LeoError

CHECKS = {
    "ruff check": ["-m", "ruff", "check", "."],
    "ruff format": ["-m", "ruff", "format", "--check", "."],
    "mypy": ["-m", "mypy"],
    "import layers": ["-c", "from importlinter.cli import lint_imports_command as run; run()"],
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "leo test [PYTEST ARGUMENT...]"
    parser.epilog = "With arguments, only pytest runs."


def run(args: argparse.Namespace) -> Output:
    root = Path(__file__).resolve().parents[2]
    if not (root / "pyproject.toml").exists():
        raise LeoError("the tests are not installed; run ./leo test in a checkout")
    steps = {**({} if args.rest else CHECKS), "pytest": ["-m", "pytest", *args.rest]}
    passed = {}
    for name, arguments in steps.items():
        print(f"leo: {name}", file=sys.stderr, flush=True)
        result = subprocess.run([sys.executable, *arguments], cwd=root, stdout=sys.stdout)
        passed[name] = result.returncode == 0
    failed = [name for name in passed if not passed[name]]
    return Output(passed, f"Failed: {', '.join(failed)}" if failed else "All passed.", bool(failed))
