"""Runs the papers' recipes small, through the command line.

PYTEST_DONT_REWRITE
"""

import io
import shutil
from contextlib import redirect_stdout

import pytest
from model_fixtures import write_llm
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from leo_ros.cli.main import main
from leo_ros.models import checkpoints


@pytest.fixture(scope="module")
def train(data_folder, model_cache, tmp_path_factory):
    """`train(recipe, steps, *options, **settings)` gives the folder. `a__b` stands for `a.b`."""

    def run(recipe, steps, *options, out=None, **settings):
        out = out or tmp_path_factory.mktemp(recipe)
        small = {"optimiser__precision": "fp32", "optimiser__batch": 2, "speed__micro_batch": 2}
        changes = [f"{key.replace('__', '.')}={x}" for key, x in (small | settings).items()]
        words = ["train", recipe, "--data", data_folder, "--out", out, "--steps", steps, *options]
        with redirect_stdout(io.StringIO()) as run.printed:
            assert main([*map(str, words), "--set", *changes]) == 0
        return out

    return run


@pytest.fixture(scope="module")
def vicuna(small_profile, tmp_path_factory):
    """The small LLM, with a head that can be sure of a token although it stays frozen."""
    base, folder = small_profile.parent / "vicuna", tmp_path_factory.mktemp("vicuna")
    weights = checkpoints.read_folder(str(base))
    head = {"lm_head.weight": 3 * weights["lm_head.weight"]}
    write_llm(folder, weights | head, {"model_type": "llama"})
    shutil.copy(base / "tokenizer.model", folder)
    return folder


def curve(out, loss):
    """A loss at each step, as TensorBoard shows it."""
    events = EventAccumulator(str(min((out / "checkpoints/curves").iterdir()))).Reload()
    return [point.value for point in events.Scalars(f"loss/{loss}")]
