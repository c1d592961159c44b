"""The trainer. The number of processes changes its speed, and not its result."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType, PartialState
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from leo_ros.errors import ModelError

from .resuming import Checkpoint
from .stage import Batch, Stage


class _Objective(nn.Module):
    """DDP and FSDP act on a forward pass, so the losses are made one."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.model, self._losses = stage.module, stage.losses
        self._no_split_modules = [
            name
            for part in stage.module.modules()
            for name in getattr(part, "_no_split_modules", None) or ()
        ]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self._losses(batch)


def is_main() -> bool:
    """Whether this is the one process that writes the results. Ask after `run`."""
    return bool(PartialState().is_main_process)


def run(stage: Stage, folder: Path, on_save: Callable[[], None] | None = None) -> dict[str, Tensor]:
    """Trains one stage, or what is left of it. Returns the trained parameters and the buffers.

    `folder` takes the checkpoint and the curves, and all processes must see it. Under FSDP the
    module stays sharded, and only the result is whole. `on_save` runs in the main process.
    """
    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    accelerator = Accelerator(cpu=stage.on_cpu, kwargs_handlers=[unused])
    settings, main = stage.settings, accelerator.is_main_process
    objective = _Objective(stage)
    objective, *optimizers = accelerator.prepare(objective, *settings.build(stage.module))
    checkpoint = Checkpoint(stage, folder, objective, [x.optimizer for x in optimizers])
    folder.mkdir(parents=True, exist_ok=True)
    start = checkpoint.restore()

    curves = SummaryWriter(folder / "curves" / stage.name, purge_step=start + 1) if main else None
    steps = range(start, settings.steps)
    progress = tqdm(
        steps, stage.name, settings.steps, initial=start, mininterval=5, disable=not main
    )
    recent: defaultdict[str, list[float]] = defaultdict(list)
    with curves or nullcontext():
        for step in progress:
            losses = _gradient(stage, step, objective, accelerator)
            longest = settings.clip or math.inf
            norm = float(accelerator.clip_grad_norm_(objective.parameters(), longest))
            if not math.isfinite(norm):
                raise ModelError(f"Step {step + 1} of {stage.name} diverged. Lower the rate.")
            rate = settings.rate_at(step)
            for optimizer in optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = rate * group["factor"]
                optimizer.step()
                optimizer.zero_grad()
            for name, value in losses.items():
                recent[name].append(value)
            if curves:
                shown = {f"loss/{name}": value for name, value in losses.items()}
                for name, value in {**shown, "rate": rate, "gradient": norm}.items():
                    curves.add_scalar(name, value, step + 1)
            if (step + 1) % settings.save_every == 0 or step + 1 == settings.steps:
                progress.set_postfix({name: sum(x) / len(x) for name, x in recent.items()})
                recent.clear()
                if curves:
                    curves.flush()
                checkpoint.save(step + 1, main)
                if main and on_save:
                    on_save()
    accelerator.wait_for_everyone()
    return checkpoint.tensors()


def _gradient(
    stage: Stage, step: int, objective: nn.Module, accelerator: Accelerator
) -> dict[str, float]:
    """Leaves the gradient of the step's mean loss in the parameters. Returns the mean losses."""
    batches, processes = stage.batches(step), accelerator.num_processes
    # Every process makes as many passes. One that has no batch left repeats one, at no weight.
    turns = range(accelerator.process_index, math.ceil(len(batches) / processes) * processes)
    sharded = accelerator.distributed_type == DistributedType.FSDP
    halved = stage.settings.precision == "bf16"
    found: list[tuple[str, float]] = []
    for turn in turns[::processes]:
        batch = batches[turn % len(batches)]
        weight = (turn < len(batches)) / stage.settings.batch
        torch.manual_seed(batch.rng(-1 - batch.slots[0]).getrandbits(63))
        waits = turn + processes in turns and not sharded
        with accelerator.no_sync(objective) if waits else nullcontext():
            with torch.autocast(accelerator.device.type, torch.bfloat16, enabled=halved):
                losses = objective(batch)
            # The processes' gradients are averaged, and they should add up.
            accelerator.backward(sum(losses.values()) * (weight * processes))
        found += [(name, loss.item() * weight) for name, loss in losses.items() if weight]
    means: defaultdict[str, float] = defaultdict(float)
    for name, share in gather_object(found):
        means[name] += share
    return means
