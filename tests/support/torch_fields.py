"""A model's field in plain PyTorch: the benchmark's peer, and a reference that shares no code with the server."""

import math

import torch
from torch import Tensor, nn

from tests.support import torch_networks as networks
from tests.support.torch_banf import Banf
from tests.support.torch_networks import Json, Network, Spec, Tensors

NETWORKS: dict[str, type[Network]] = {
    "mlp": networks.Mlp,
    "siren": networks.Siren,
    "finer": networks.Finer,
    "gauss": networks.Gauss,
    "wire": networks.Wire,
    "mfn": networks.Mfn,
    "bacon": networks.Bacon,
    "banf": Banf,
    "incode": networks.Incode,
    "tuner": networks.Tuner,
    "smn": networks.Smn,
}
# The network's outputs for the least and the greatest value of the signal.
OUTPUT_RANGES = {"CENTRED": (-0.5, 0.5), "UNIT": (0.0, 1.0), "SIGNED": (-1.0, 1.0), "SIGMOID": (0.0, 1.0)}


class Positional(nn.Module):
    def __init__(self, options: Json) -> None:
        super().__init__()
        self.with_coordinates = options["withCoordinates"]
        self.omegas = nn.Buffer(options["lowestFrequency"] * 2.0 ** torch.arange(options["octaves"]), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        angles = self.omegas[:, None] * x[:, None]
        waves = torch.stack([angles.sin(), angles.cos()], 3).flatten(1)
        return torch.cat([x, waves], 1) if self.with_coordinates else waves


class Fourier(nn.Module):
    def __init__(self, options: Json, axes: int) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(options["sigma"] * torch.randn(options["frequencies"], axes))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            angles = x @ (2 * math.pi * self.frequencies).T
        return torch.cat([angles.sin(), angles.cos()], 1)


def _encoding(options: Json, axes: int) -> nn.Module:
    if "positional" in options:
        return Positional(options["positional"])
    return Fourier(options["fourier"], axes) if "fourier" in options else nn.Identity()


class Field(nn.Module):
    """Maps N x axes coordinates from 0 to 1 to N x channels values. It starts as the network's paper says.

    `model` is what `inr models get --json` prints.
    """

    def __init__(self, model: Json) -> None:
        super().__init__()
        domain, options = model["domain"], model["options"]["network"]
        encoding = model["options"].get("encoding", {})
        (kind,) = NETWORKS.keys() & options.keys()
        if "grid" in encoding and kind != "banf":
            raise NotImplementedError("only BANF may have a grid")
        size = [int(side) for side in domain["size"]]
        self.low, self.high = domain.get("minValue", 0), domain.get("maxValue", 0)
        self.output = options["output"]
        spans, self.origin = {
            "ISOTROPIC": ([2 * side / max(size) for side in size], 0.5),
            "STRETCHED": ([2.0] * len(size), 0.5),
            "POSITIVE": ([1.0] * len(size), 0.0),
        }["POSITIVE" if "grid" in encoding else options["coordinates"]]
        self.spans = nn.Buffer(torch.tensor(spans), persistent=False)

        self.encoding = _encoding(encoding, len(size))
        spec = Spec(
            options[kind] | encoding.get("grid", {}),
            inputs=self.encoding(torch.zeros(1, len(size))).shape[1],
            outputs=int(domain["channels"]),
            width=options["width"],
            depth=options["hiddenLayers"],
            size=size,
            spans=spans,
            encoded=not isinstance(self.encoding, nn.Identity),
        )
        self.network = NETWORKS[kind](spec)

    def stored(self) -> Tensors:
        """The weights themselves, not copies, by their names in a model file."""
        return self.network.stored() | self.encoding.state_dict(prefix="fourier.")

    def _features(self, points: Tensor) -> Tensor:
        features: Tensor = self.encoding((points - self.origin) * self.spans)
        return features

    def _values(self, outputs: Tensor) -> Tensor:
        outputs = outputs.to(self.spans.dtype)
        if self.output == "SIGMOID":
            outputs = outputs.sigmoid()
        first, last = OUTPUT_RANGES[self.output]
        values: Tensor = self.low + (self.high - self.low) / (last - first) * (outputs - first)
        return values

    def forward(self, points: Tensor) -> Tensor:
        return self._values(self.network(self._features(points)))

    def loss(self, points: Tensor, targets: Tensor) -> Tensor:
        error = self._values(self.network.estimates(self._features(points))) - targets
        return error.square().mean() + self.network.penalty()
