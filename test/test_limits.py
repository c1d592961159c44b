"""Input past each limit of docs/limits.md is refused, in little memory and bounded CPU time."""

import json
import subprocess
import sys

import oversized
import pytest


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    command = [sys.executable, oversized.__file__, tmp_path_factory.mktemp("oversized")]
    child = subprocess.run(command, capture_output=True, text=True)
    found = {name: rest for name, *rest in map(json.loads, child.stdout.splitlines())}
    return found, child


@pytest.mark.parametrize("name", oversized.OFFERS)
def test_it_is_refused_under_a_memory_cap(outcomes, name):
    found, child = outcomes
    assert name in found, f"the process ended with {child.returncode}: {child.stderr[-2000:]}"
    outcome, growth, _ = found[name]
    assert outcome.startswith("InputError") and oversized.OFFERS[name][0] in outcome
    assert growth < oversized.HEADROOM / 4
