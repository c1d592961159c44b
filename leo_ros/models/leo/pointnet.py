"""PointNet++: one feature vector per object. Parameter names are the released file's."""

from __future__ import annotations

from collections import OrderedDict

import torch
from torch import Tensor, nn

from leo_ros.models.layers import gather, normed_linear
from leo_ros.models.leo.config import PointNetConfig


class PointLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.bn = nn.ModuleDict({"bn": nn.BatchNorm1d(outputs)})
        nn.init.kaiming_normal_(self.conv.weight)

    def forward(self, x: Tensor) -> Tensor:
        norm = self.bn["bn"]
        assert isinstance(norm, nn.BatchNorm1d)
        return normed_linear(x, self.conv.weight, None, norm).relu()


class SetAbstraction(nn.Module):
    """A shared MLP over each group of points, then the group's maximum."""

    def __init__(self, inputs: int, channels: tuple[int, ...]) -> None:
        super().__init__()
        sizes = zip((inputs, *channels), channels, strict=False)
        layers = OrderedDict[str, nn.Module](
            (f"layer{i}", PointLayer(*size)) for i, size in enumerate(sizes)
        )
        self.mlps = nn.Sequential(nn.Sequential(layers))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        return self.mlps(torch.cat([xyz, features], -1)).amax(-2)


class PointNet(nn.Module):
    def __init__(self, config: PointNetConfig) -> None:
        super().__init__()
        inputs = (3, *(stage[-1] for stage in config.channels))
        self.encoder = nn.ModuleList(
            SetAbstraction(3 + inputs[i], stage) for i, stage in enumerate(config.channels)
        )
        self.fc = nn.Linear(config.width, config.width)

    def forward(self, clouds: Tensor, *groups: Tensor) -> Tensor:
        """The arrays of `inputs.group`, as tensors, to (B, width)."""
        xyz, features = clouds[..., :3], clouds[..., 3:]
        for stage, centres, balls in zip(self.encoder, groups[::2], groups[1::2], strict=False):
            neighbours, xyz = gather(xyz, balls), gather(xyz, centres)
            features = stage(neighbours - xyz[:, :, None], gather(features, balls))
        return self.fc(self.encoder[-1](xyz, features))
