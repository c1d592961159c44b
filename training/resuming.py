"""A stage's checkpoint: what it trains, the optimisers' moments, and the step."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.checkpoint import state_dict as gathering

from leo_ros.drafts import replacing
from leo_ros.errors import ModelError

from .stage import Stage

FORMAT = 2
_PREFIX = "model."
"""The stage's module, as the loop's wrapper names it."""


class Checkpoint:
    """One file, the same for any number of processes, whole or sharded. All of them call it."""

    def __init__(
        self,
        stage: Stage,
        folder: Path,
        wrapped: nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
    ) -> None:
        self.path = folder / f"{stage.name}.pt"
        self._stage, self._wrapped, self._optimizers = stage, wrapped, optimizers

    def save(self, step: int, writes: bool) -> None:
        """A process that is killed here leaves the last checkpoint as it was."""
        options = gathering.StateDictOptions(
            full_state_dict=True, cpu_offload=True, ignore_frozen_params=True
        )
        model, moments = gathering.get_state_dict(self._wrapped, self._optimizers, options=options)
        if not writes:
            return
        # A tied weight escapes that option under its second name.
        named = self._stage.module.named_parameters(remove_duplicate=False)
        frozen = {name for name, x in named if not x.requires_grad}
        own = {name: x for name, x in _plain(model).items() if name not in frozen}
        saved = {"model": own, "moments": _plain(moments["state"])}
        with replacing(self.path) as draft, draft.open("wb") as file:
            torch.save({"format": FORMAT, "step": step, **saved}, file)

    def restore(self) -> int:
        """Returns the number of steps that are done."""
        if not self.path.exists():
            return 0
        saved = self._read()
        options = gathering.StateDictOptions(full_state_dict=True, strict=False)
        moments = gathering.get_optimizer_state_dict(self._wrapped, self._optimizers)
        if missing := _plain(moments["state"]).keys() - saved["model"].keys():
            raise ModelError(f"{self.path} is another model's checkpoint: it lacks {min(missing)}.")
        gathering.set_state_dict(
            self._wrapped,
            self._optimizers,
            model_state_dict=_prefixed(saved["model"]),
            optim_state_dict={**moments, "state": _prefixed(saved["moments"])},
            options=options,
        )
        return int(saved["step"])

    def tensors(self) -> dict[str, Tensor]:
        return dict(self._read()["model"])

    def _read(self) -> dict[str, Any]:
        try:
            saved = torch.load(self.path, "cpu", weights_only=True, mmap=True)
        except (RuntimeError, OSError, pickle.UnpicklingError) as error:
            raise ModelError(f"{self.path} is damaged. Remove it to redo that stage.") from error
        if "format" not in saved:
            return self._from_format_1(saved)
        if saved["format"] != FORMAT:
            raise ModelError(f"{self.path} has format {saved['format']}, of a later release.")
        return dict(saved)

    def _from_format_1(self, saved: dict[str, Any]) -> dict[str, Any]:
        """It numbered each optimiser's parameters in the module's order."""
        trained = {k: x for k, x in self._stage.module.named_parameters() if x.requires_grad}
        hidden = [name for name, x in trained.items() if self._stage.settings.is_hidden(name, x)]
        rest = [name for name in trained if name not in hidden]
        moments = {
            names[number]: state
            for key, names in (("optimizer", rest), ("muon", hidden))
            for number, state in saved.get(key, {"state": {}})["state"].items()
        }
        return {**saved, "moments": moments}


def _plain(state: Any) -> dict[str, Any]:
    return {name.removeprefix(_PREFIX): value for name, value in state.items()}


def _prefixed(state: dict[str, Any]) -> dict[str, Any]:
    return {_PREFIX + name: value for name, value in state.items()}
