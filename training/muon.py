"""torch's Muon, at a usable speed on processors without bfloat16."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from leo_ros.models.speaker import cpu_dtype


class Muon(torch.optim.Muon):
    """torch orthogonalises in bfloat16, whose emulated products are a hundred times slower."""

    def step(self, closure: Any = None) -> Any:
        emulated = self.param_groups[0]["params"][0].is_cpu and cpu_dtype() != torch.bfloat16
        with _WideProducts() if emulated else nullcontext():
            return super().step(closure)


class _WideProducts(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.addmm, torch.Tensor.matmul):
            return func(*(x.float() for x in args), **kwargs or {}).to(args[0].dtype)
        return func(*args, **kwargs or {})
