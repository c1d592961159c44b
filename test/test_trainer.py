"""The trainer gives one result, however the work is split or interrupted."""

import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
import toy_training
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_training import SETTINGS, stage

from leo_ros.errors import ModelError
from leo_ros_training import loop, muon

PROGRAM = [sys.executable, toy_training.__file__]


def curve(folder, name="loss/fit"):
    events = EventAccumulator(str(folder / "curves/toy")).Reload().Scalars(name)
    return {event.step: event.value for event in events}


def stored(folder):
    return torch.load(folder / "toy.pt", weights_only=True)["model"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    loop.run(stage(), folder)
    return folder


def test_it_learns_and_keeps_only_what_it_trains(tmp_path):
    toy = stage(replace(SETTINGS, steps=80, save_every=50, precision="bf16"))
    frozen = toy.module.body[0].weight.clone()
    result = loop.run(toy, tmp_path)
    losses = list(curve(tmp_path).values())
    assert len(losses) == 80 and sum(losses[-10:]) < sum(losses[:10]) / 4
    assert torch.equal(toy.module.body[0].weight, frozen) and "body.0.weight" not in result
    assert torch.equal(result["head.weight"], toy.module.head.weight)


def test_two_processes_give_the_losses_and_weights_of_one(whole, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    group = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    group |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(
            [*PROGRAM, tmp_path], env=os.environ | group | {"RANK": n, "LOCAL_RANK": n}
        )
        for n in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for name in ("loss/fit", "loss/rare", "gradient"):
        assert curve(tmp_path, name) == pytest.approx(curve(whole, name), rel=2e-3)
    torch.testing.assert_close(stored(tmp_path), stored(whole), atol=1e-3, rtol=0)


@settings(max_examples=8, deadline=None)
@given(st.integers(2, 9), st.integers(1, 4), st.integers(0, 99))
def test_accumulation_gives_the_gradient_of_one_large_batch(tmp_path_factory, size, micro, seed):
    def gradient(micro_batch):
        how = replace(SETTINGS, steps=1, batch=size, micro_batch=micro_batch, seed=seed, clip=0)
        toy, found = stage(how, dropout=0), {}
        for name, x in toy.module.named_parameters():
            if x.requires_grad:
                x.register_post_accumulate_grad_hook(
                    lambda x, name=name: found.update({name: x.grad.clone()})
                )
        loop.run(toy, tmp_path_factory.mktemp("run"))
        return found

    torch.testing.assert_close(gradient(micro), gradient(size))


def test_a_run_killed_at_any_moment_resumes_to_the_same_weights(whole, tmp_path):
    moments = ["pass 2", "write 1", "pass 14", "write 1", "write 2", "pass 12"]
    ends = subprocess.run([*PROGRAM, tmp_path, *moments], capture_output=True, text=True)
    assert ends.stdout.split() == ["-9"] * len(moments), ends.stderr
    assert torch.load(tmp_path / "toy.pt", weights_only=True)["step"] == 8
    torch.testing.assert_close(loop.run(stage(), tmp_path), stored(whole), atol=0, rtol=0)
    assert curve(tmp_path) == curve(whole)


def test_a_checkpoint_of_format_1_resumes_with_its_moments(whole, tmp_path):
    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.run(toy := stage(), tmp_path, stop)
    moments = torch.load(tmp_path / "toy.pt", weights_only=True)["moments"]
    names = ["body.3.bias", "head.weight", "head.bias", "rare.weight", "rare.bias"]
    old = {
        "model": toy.module.state_dict(),
        "step": 4,
        "optimizer": {"state": {n: moments[x] for n, x in enumerate(names) if x in moments}},
        "muon": {"state": {0: moments["body.3.weight"]}},
    }
    torch.save(old, tmp_path / "toy.pt")
    torch.testing.assert_close(loop.run(stage(), tmp_path), stored(whole), atol=0, rtol=0)


def test_a_scaled_parameter_moves_by_its_factor(tmp_path):
    how = replace(SETTINGS, steps=1, warm_up=0, scaled=(("head.", 0.1),))
    toy = stage(how)
    before = {name: x.clone() for name, x in toy.module.state_dict().items()}
    after = loop.run(toy, tmp_path)
    for name, rate in (("head.bias", how.rate / 10), ("body.3.bias", how.rate)):
        assert (after[name] - before[name]).abs().max() == pytest.approx(rate, rel=0.01)


def test_a_damaged_checkpoint_and_a_diverged_run_are_named(whole, tmp_path):
    (tmp_path / "toy.pt").write_bytes((whole / "toy.pt").read_bytes()[:3000])
    with pytest.raises(ModelError, match="damaged"):
        loop.run(stage(), tmp_path)
    toy = stage()
    broken = replace(toy, losses=lambda batch: {"fit": toy.losses(batch)["fit"] * torch.inf})
    with pytest.raises(ModelError, match="Step 1 of toy diverged"):
        loop.run(broken, tmp_path / "other")
    assert not (tmp_path / "other/toy.pt").exists()


def test_muon_takes_torchs_step_without_bfloat16_instructions(monkeypatch):
    monkeypatch.setattr(muon, "cpu_dtype", lambda: torch.float32)
    gradient, steps = torch.randn(40, 24, generator=torch.Generator().manual_seed(0)), []
    for kind in (muon.Muon, torch.optim.Muon):
        weight = torch.nn.Parameter(torch.zeros(40, 24))
        weight.grad = gradient.clone()
        kind([weight]).step()
        steps.append(weight.detach())
    assert (steps[0] - steps[1]).norm() < 0.05 * steps[1].norm()
