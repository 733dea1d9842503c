"""BANF in plain PyTorch, for pictures: per level, bilinear grids and a ReLU network, sampled on a lattice.

It follows our conventions, not the authors': samples sit at the centres of their cells, the tent kernel does not wrap
around the edges, and the sinc is periodic and not cut.
"""

import dataclasses
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from tests.support.torch_networks import Mlp, Network, Spec, Tensors


def _sides(longest: float, size: list[int]) -> list[int]:
    return [max(1, math.floor(longest * side / max(size) + 0.5)) for side in size]


class Level(nn.Module):
    def __init__(self, spec: Spec, lattice: float, grid_sides: list[int], deviation: float) -> None:
        super().__init__()
        self.kernel, self.lattice = spec.options["kernel"], _sides(lattice, spec.size)
        self.sides = [_sides(side, spec.size) for side in grid_sides]
        features = [spec.options["features" if index else "finestFeatures"] for index in range(len(grid_sides))]
        self.grid = nn.ParameterList(
            deviation * torch.randn(math.prod(sides), count) for sides, count in zip(self.sides, features, strict=True)
        )
        options = {"activation": "RELU", "initialization": "FAN_IN"}
        self.decoder = Mlp(dataclasses.replace(spec, options=options, inputs=sum(features), encoded=True))

    def samples(self) -> Tensor:
        """Rows x columns x outputs."""
        planes = [
            functional.interpolate(grid.T.reshape(1, -1, height, width), self.lattice[::-1], mode="bilinear")[0]
            for grid, (width, height) in zip(self.grid, self.sides, strict=True)
        ]
        values: Tensor = self.decoder(torch.cat(planes).permute(1, 2, 0))
        return values

    def weights(self, coordinates: Tensor, axis: int) -> Tensor:
        """Coordinates x samples along one axis."""
        side = self.lattice[axis]
        position = side * coordinates[:, None] - 0.5
        if self.kernel == "TENT":
            return (1 - (position.clamp(0, side - 1) - torch.arange(side)).abs()).relu()
        distance = (position - torch.arange(side) + side / 2) % side - side / 2
        dirichlet = distance.sinc() / (distance / side).sinc()
        return dirichlet if side % 2 else dirichlet * torch.cos(math.pi * distance / side)

    def forward(self, points: Tensor) -> Tensor:
        return torch.einsum(
            "ny,yxc,nx->nc", self.weights(points[:, 1], 1), self.samples(), self.weights(points[:, 0], 0)
        )


class Banf(Network):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        count, grids = self.options["detailLevels"], self.options["levels"]
        self.levels = [
            Level(
                spec,
                self.options["lattice"] / 2 ** (count - 1 - index),
                self.options["gridSides"][index * grids : (index + 1) * grids],
                1e-6 if index else 0.01,
            )
            for index in range(count)
        ]
        self.registered = nn.ModuleList(self.levels)

    def stored(self) -> Tensors:
        tensors: Tensors = {}
        for index, level in enumerate(self.levels):
            tensors |= level.grid.state_dict(prefix=f"level.{index}.grid.")
            tensors |= level.decoder.state_dict(prefix=f"level.{index}.")
        return tensors

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([level(x) for level in self.levels]).cumsum(0)[self.level]
