"""The recipes' settings and folders, the mixing of tasks, and the cache of features."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from accelerate.commands.config.config_args import load_config_from_file
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

from leo_ros.errors import InputError
from leo_ros_training.datasets.samples import Samples
from leo_ros_training.papers import features, mixing, overrides, runs
from leo_ros_training.papers.catalog import RECIPES
from leo_ros_training.stage import Batch

pytest_plugins = ["dataset_fixtures", "model_fixtures", "recipe_fixtures"]


def test_every_recipe_and_override_is_listed_and_reads_back(command, tmp_path):
    listed = {x["recipe"]: x["with"] for x in command("train")[1]}
    assert listed.keys() >= {"nano", "nano-tune", "parts", *RECIPES}
    for name, recipe in RECIPES.items():
        assert overrides.resolve(name) == recipe.settings
        for word in listed[name]:
            changed = overrides.resolve(name, named=[word])
            (tmp_path / "x.yaml").write_text(overrides.written(name, changed))
            assert recipe.settings != changed == overrides.resolve(name, config=tmp_path / "x.yaml")


def test_leo_has_the_papers_schedule():
    found = runs.optimiser(overrides.resolve("leo-tune"), 18_000)
    assert (found.batch, found.micro_batch, found.clip, found.precision) == (80, 4, 5, "bf16")
    assert found.rate_at(399) < found.rate_at(400) == 3e-5 > found.rate_at(401)


def test_later_sources_win_and_paths_follow_their_file(command, tmp_path):
    (before := tmp_path / "before").mkdir()
    earlier = overrides.resolve("leo-align", named=["13b"], assignments=["draws=9"])
    (before / "recipe.yaml").write_text(overrides.written("leo-align", earlier))
    text = "\ufeffpointnet: a/../p.pth\r\noptimiser:\r\n  rate: 1e-4\r\n  batch: 8\r\n"
    (tmp_path / "x.yaml").write_text(text, "utf-8")
    words = "--from", before, "--with", "no-act", "--config", tmp_path / "x.yaml", "--steps", 7
    shown = command("train", "leo-tune", *words, "--set", "optimiser.batch=16", "--show")[1]
    assert (shown["llm"], shown["draws"]) == (earlier.llm, 4)
    assert (shown["pointnet"], shown["mix"]["objnav"]) == (str(tmp_path / "p.pth"), 0)
    assert [shown["optimiser"][x] for x in ("rate", "batch", "steps")] == [1e-4, 16, 7]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("leo-tun", "Did you mean 'leo-tune'"),
        ("nano --set a=1", "nano takes no --set"),
        ("leo-align --profile nano", "Only nano-tune"),
        ("leo-align", "--data"),
        ("leo-align --data .", "annotations.zip"),
        ("leo-align --with no-act", "Unknown override"),
        ("leo-align --set optimiser.rat=1", "Did you mean 'optimiser.rate'"),
        ("leo-align --set optimiser.batch=0", "from 1 to"),
        ("leo-align --set optimiser.betas=0.9", "two numbers"),
        ("leo-align --set mix.openshape=1", "Unknown dataset"),
        ("leo-align --set draws", "KEY=VALUE"),
        ("leo-tune", "needs --from"),
        ("leo-tune --from .", "finished run of leo-align"),
        ("leo-tune --from . --with no-align", "takes no --from"),
        ("recon-reconstruct --set mix.openshape=0", "nothing to train on"),
        ("recon-classify --set speed.micro_batch=31", "BatchNorm"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(
    command, tmp_path, monkeypatch, words, cause
):
    monkeypatch.chdir(tmp_path)
    code, failure = command("train", *words.split())
    assert code == 2 and cause in failure["message"] and not list(tmp_path.iterdir())


def test_a_folder_takes_only_its_own_run(train, tmp_path):
    small = {"width": 64, "depth": 1, "decoder_depth": 1, "points": 32, "groups": 16, "vit": "null"}
    out = train("recon-reconstruct", 1, **small)
    stored = load_file(out / "encoder.safetensors")
    (out / "encoder.safetensors").unlink()
    train("recon-reconstruct", 1, out=out, **small, speed__micro_batch=1)
    torch.testing.assert_close(load_file(out / "encoder.safetensors"), stored, atol=0, rtol=0)
    after = train("recon-distil", 1, "--from", out)
    again = runs.Run("recon-distil", overrides.stored(after, "recon-distil"), None, after)
    assert again.previous("encoder.safetensors") == str(out / "encoder.safetensors")
    shutil.copy(after / "encoder.safetensors", out)
    with pytest.raises(InputError, match="has changed since"):
        again.previous("encoder.safetensors")
    (tmp_path / "recipe.yaml").write_text("Mine")
    for name, folder, cause in [
        ("recon-reconstruct", out, "run with another"),
        ("recon-distil", out, "is for the recipe recon-reconstruct"),
        ("recon-distil", tmp_path, "other files"),
    ]:
        with pytest.raises(InputError, match=cause):
            runs.Run(name, RECIPES[name].settings, None, folder)


def feed(sets, batch, grouped=True, prepare=lambda text, rng: (text, rng.random())):
    given = [f"optimiser.batch={batch}", f"speed.group_lengths={grouped}"]
    return mixing.Feed(sets, overrides.resolve("leo-tune", assignments=given), prepare)


def texts(letter, count):
    return Samples(str, [(letter * (i + 1),) for i in range(count)])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(1, 20), st.sampled_from([0.25, 1, 2.5]))
def test_epochs_hold_each_share_and_grouping_only_sorts_a_step(batch, count, share):
    sets = {"a": texts("a", count), "b": mixing.portion(texts("b", 8), share, 0)}
    plain, grouped = (feed(sets, batch, x) for x in (False, True))
    seen = []
    for step in range(2 * plain.size // batch + 1):
        seen += (drawn := plain(Batch("", step, range(batch))))
        sorted_ = [
            x for slot in range(batch) for x in grouped(Batch("", step, range(slot, slot + 1)))
        ]
        assert sorted_ == sorted(drawn, key=lambda x: -len(x[0]))
    first, second = (Counter(x for x, _ in seen[i:][: plain.size]) for i in (0, plain.size))
    assert first == second and sum(n for x, n in first.items() if "b" in x) == 8 * share
    assert all(first[text] == 1 for text in sets["a"])
    assert len({noise for _, noise in seen}) == len(seen)


def test_one_faulty_record_is_left_out_and_many_stop_the_run(caplog):
    def prepare(text, _):
        if text == "aa" or "b" in text:
            raise InputError(f"{text} is damaged")
        return text

    whole = Batch("", 0, range(3))
    with closing(feed({"a": texts("a", 3)}, 3, prepare=prepare)) as patchy:
        assert sorted(patchy(whole)) == ["a", "aaa", "aaa"]
    assert "aa is damaged" in caplog.text
    faulty = feed({"b": texts("b", 3)}, 3, prepare=prepare)
    with closing(faulty), pytest.raises(InputError, match="damaged"):
        faulty(whole)


def test_cached_features_follow_the_weights_and_the_input(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LEO_CACHE", str(tmp_path))
    layer, rows = torch.nn.Linear(2, 3), np.arange(80, dtype=np.float32).reshape(40, 2)
    encoded = []

    def encode(items):
        encoded.extend(items)
        return features.run(layer, torch.device("cpu"), np.stack(items)).numpy()

    def cost(rows, limit=1):
        """As a new process would ask."""
        before, cache = len(encoded), features.Cache("x", layer, limit, encode)
        found = cache([(features.key(x), x) for x in rows])
        assert np.allclose(found, layer(torch.from_numpy(rows)).detach(), atol=1e-4)
        return len(encoded) - before

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(cost, [rows[i : i + 10] for i in range(0, 31, 2)]))
    assert (cost(rows), cost(rows, 0), cost(-rows[[1, 1]])) == (0, 40, 1) and not caplog.text
    assert [cost(rows + 0.5, 1e-9) for _ in range(2)] == [40, 40]
    layer.bias.data += 1
    assert [cost(rows) for _ in range(2)] == [40, 0]
    for path in tmp_path.rglob("*.sqlite"):
        path.write_text("damaged" * 99)
    assert cost(rows) == 40 and "features are computed" in caplog.text


def test_whoever_may_read_a_runs_profile_may_read_its_weights(tmp_path):
    runs.save(weights := tmp_path / "leo.safetensors", {"x": torch.ones(1)})
    (profile := tmp_path / "profile.yaml").touch()
    assert weights.stat().st_mode == profile.stat().st_mode


@pytest.mark.parametrize("kind", ["ddp", "fsdp"])
def test_accelerate_reads_the_launch_files(kind):
    path = Path(runs.__file__).parents[1] / "launch" / f"{kind}.yaml"
    found = load_config_from_file(str(path))
    assert found.distributed_type == yaml.safe_load(path.read_text())["distributed_type"]
    assert found.mixed_precision == "no"
