"""The dense head: for each cell of a facade, the part that it lies on."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from leo_ros.models import checkpoints, export, packs
from leo_ros.models.shapellm.blocks import stack
from leo_ros.models.shapellm.nano.cells import WIDTH
from leo_ros.models.shapellm.nano.config import DENSE_FILE, DenseConfig
from leo_ros.models.shapellm.nano.facades import CELL, CHANNELS, FACTS, SIZE, Subject


class _Convolution(nn.Module):
    """With norm and ReLU. The kernel is kept as a matrix, which Muon needs, and channels last."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.weight = nn.Linear(size * size * inputs, outputs).weight
        self.norm, self.size, self.stride = nn.BatchNorm2d(outputs), size, stride

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), self.size, self.size, -1).permute(0, 3, 1, 2)
        return self.norm(F.conv2d(x, kernel, None, self.stride, (self.size - 1) // 2)).relu_()


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_Convolution(width, width), _Convolution(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class DenseHead(nn.Module):
    """A U-Net. Its coarsest level is read by ReCon++'s blocks, so every cell knows the whole."""

    def __init__(self, config: DenseConfig) -> None:
        super().__init__()
        self.config = config
        first, *_, last = config.widths
        pairs = list(pairwise(config.widths))
        self.stem = nn.Sequential(
            _Convolution(CHANNELS, first, 4, CELL), _Convolution(first, first)
        )
        self.down = nn.ModuleList(
            nn.Sequential(_Convolution(a, b, 3, 2), _Residual(b)) for a, b in pairs
        )
        self.facts = nn.ModuleList(nn.Linear(FACTS, width) for width in (first, last))
        side = SIZE // CELL >> len(pairs)
        self.place = nn.Parameter(0.2 * torch.randn(side * side, last))
        self.blocks = stack(last, 4, config.depth, 0.0, cross=False)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(_Convolution(a, a) for a, _ in pairs)
        self.out = nn.Sequential(_Convolution(first, 2 * first, 1), nn.Conv2d(2 * first, WIDTH, 1))

    def forward(self, image: Tensor, facts: Tensor) -> Tensor:
        """(B, SIZE, SIZE, CHANNELS) from -127 to 127, to (B, cells, cells, `cells.WIDTH`)."""
        levels = [self.stem(image.permute(0, 3, 1, 2)) + self.facts[0](facts)[..., None, None]]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        x = levels.pop()
        tokens = x.flatten(2).transpose(1, 2) + self.place + self.facts[1](facts)[:, None]
        for block in self.blocks:
            tokens = block(tokens)
        x = (
            F.layer_norm(tokens, tokens.shape[-1:])
            .to(x)
            .reshape(-1, *x.shape[2:], x.shape[1])
            .permute(0, 3, 1, 2)
        )
        for narrow, layer in zip(reversed(self.narrow), reversed(self.up), strict=True):
            x = layer(F.interpolate(narrow(x), scale_factor=2.0) + levels.pop())
        return self.out(x).permute(0, 2, 3, 1)

    def save(self, folder: Path) -> None:
        packs.write(folder / DENSE_FILE, self.state_dict(), self.config)


def graph(folder: Path) -> export.Graph:
    config, weights = packs.read(folder / DENSE_FILE, DenseConfig)
    with packs.building(weights, folder / DENSE_FILE):
        head = DenseHead(config)
    checkpoints.fill(head, weights, str(folder / DENSE_FILE))
    points = np.random.default_rng(0).normal(size=(20_000, 3))
    subject = Subject(points / np.abs(points).max(1, keepdims=True) * (0.3, 0.2, 0.4), None)
    facade = subject.facade(subject.sides[0])
    examples = {"image": facade.image[None].astype(np.float32), "facts": facade.facts[None]}
    return export.Graph("parts", head, examples, ("cells",), {"batch": (1, 1, 1)})


def main(folder: str, out: str) -> None:
    export.write(graph(Path(folder)), Path(out))
