"""A small stage for the trainer's tests. Run as a program, it trains into the given folder."""

import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from leo_ros_training import loop
from leo_ros_training.stage import Optimiser, Stage

SETTINGS = Optimiser(12, 0.02, batch=5, micro_batch=2, muon=True, save_every=4)


def stage(settings=SETTINGS, dropout=0.2):
    """It has a frozen layer, and a head that only some samples use."""
    torch.manual_seed(0)
    body = nn.Sequential(nn.Linear(3, 20), nn.Tanh(), nn.Dropout(dropout), nn.Linear(20, 20))
    model = nn.ModuleDict({"body": body, "head": nn.Linear(20, 1), "rare": nn.Linear(20, 1)})
    body[0].requires_grad_(False)

    def losses(batch):
        drawn = [batch.rng(slot) for slot in batch.slots]
        x = torch.tensor([[rng.gauss(0, 1) for _ in range(3)] for rng in drawn])
        features = body(x)
        found = {"fit": (model.head(features)[:, 0] - x.sum(1)).square().sum()}
        if (rare := x[:, 0] > 1.2).any():
            found["rare"] = model.rare(features[rare]).square().sum()
        return found

    return Stage("toy", model, losses, settings, on_cpu=True)


def die_in(folder, moment):
    """Trains until the process is killed: in the n-th pass, or half through the n-th write."""
    where, count = moment.split()
    calls, toy, save = iter(range(1, 1000)), stage(), torch.save

    def losses(batch):
        if where == "pass" and next(calls) == int(count):
            os.kill(os.getpid(), signal.SIGKILL)
        return toy.losses(batch)

    def torn(content, file):
        save(content, file)
        if where == "write" and next(calls) == int(count):
            file.truncate(file.tell() // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    torch.save = torn
    loop.run(replace(toy, losses=losses), folder)


if __name__ == "__main__":
    folder, *moments = sys.argv[1:]
    for moment in moments:  # Forked, so that torch is imported once.
        if not (child := os.fork()):
            die_in(Path(folder), moment)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        time.sleep(1)  # TensorBoard orders the runs' files by the second in which they began.
    if not moments:
        loop.run(stage(), Path(folder))
