"""The papers' dense networks in plain PyTorch, written from their equations. Each takes a `Spec` and maps N x inputs to
N x outputs. Under autocast, the layers that read coordinates stay in float32: bfloat16 cannot tell pixels apart.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# A message in Protobuf's JSON form.
Json = dict[str, Any]
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Spec:
    options: Json  # Those of the network's own kind, and of BANF's grids.
    inputs: int
    outputs: int
    width: int
    depth: int  # Layers with an activation, or filters.
    size: list[int]  # Of the signal, x first.
    spans: list[float]  # The length of each axis in the network's coordinates.
    encoded: bool  # Whether the inputs are features, and not the coordinates.

    def first_layer(self, outputs: int, bias: bool = True) -> nn.Linear:
        return (nn.Linear if self.encoded else ExactLinear)(self.inputs, outputs, bias)


class ExactLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x)


def _uniform(tensor: Tensor, bound: float) -> None:
    nn.init.uniform_(tensor, -bound, bound)


def _numbered(name: str, layers: Iterable[nn.Module], start: int = 0) -> Tensors:
    return {f"{name}.{k}.{key}": t for k, layer in enumerate(layers, start) for key, t in layer.state_dict().items()}


class Network(nn.Module):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec, self.options = spec, spec.options
        self.level = -1  # Of detail, for a network that has levels.

    def stored(self) -> Tensors:
        """The weights themselves, not copies, by their names in a model file."""
        return self.state_dict()

    def estimates(self, x: Tensor) -> Tensor:
        """The outputs that training compares with the signal. Several are stacked along a new first axis."""
        values: Tensor = self(x)
        return values

    def penalty(self) -> Tensor | float:
        """What training adds to the loss."""
        return 0.0

    def project(self) -> None:
        """Constrains the weights after a step."""


class Perceptron(Network):
    """Affine layers with an activation between them."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        widths = [spec.width] * spec.depth + [spec.outputs]
        self.layers = [spec.first_layer(widths[0]), *itertools.starmap(nn.Linear, itertools.pairwise(widths))]
        self.layer = nn.ModuleList(self.layers)

    def constant(self, name: str, index: int) -> float:
        """An option that the first layer has its own value of."""
        return float(self.options[name if index else f"first{name.title()}"])

    def activate(self, z: Tensor, index: int) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(x)
            if index < self.spec.depth:
                x = self.activate(x, index)
        return x


class Mlp(Perceptron):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        if self.options["initialization"] == "HE":
            for layer in self.layers[:-1]:
                nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")

    def activate(self, z: Tensor, index: int) -> Tensor:
        return z.relu_() if self.options["activation"] == "RELU" else functional.silu(8 * z) / 8


class Siren(Perceptron):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        _uniform(self.layers[0].weight, 1 / spec.inputs)
        for layer in self.layers[1:]:
            _uniform(layer.weight, math.sqrt(6 / spec.width) / self.options["omega"])

    def activate(self, z: Tensor, index: int) -> Tensor:
        return torch.sin(self.constant("omega", index) * z)


class Finer(Siren):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        _uniform(self.layers[0].bias, self.options["firstBias"])

    def activate(self, z: Tensor, index: int) -> Tensor:
        return super().activate((z.detach().abs() + 1) * z, index)


class Incode(Siren):
    """The composer. Its four scalars are free parameters here, in place of the harmonizer's output."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.scalars = nn.Parameter(torch.full((4,), float(self.options["harmonizerBias"])))
        weights = [self.options[f"{name}Penalty"] for name in ("amplitude", "frequency", "phase", "offset")]
        self.penalties = nn.Buffer(torch.tensor(weights), persistent=False)

    def activate(self, z: Tensor, index: int) -> Tensor:
        a, b, c, d = self.scalars.unbind()
        return a.exp() * torch.sin(b.exp() * self.constant("omega", index) * z + c) + d

    def penalty(self) -> Tensor:
        return (self.penalties * (-self.scalars).relu()).sum()


class Gauss(Perceptron):
    def activate(self, z: Tensor, index: int) -> Tensor:
        return torch.exp(-(self.constant("scale", index) ** 2) * z.square())


class ComplexLinear(nn.Linear):
    """A complex affine map as one real product, which is faster in PyTorch than a complex one, and has autocast.

    Vectors hold their real parts, then their imaginary parts.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.imaginary = nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, only_real: bool = False) -> Tensor:
        weight = torch.cat([self.weight, -self.imaginary.weight], 1)
        if only_real:
            return functional.linear(x, weight, self.bias)
        weight = torch.cat([weight, torch.cat([self.imaginary.weight, self.weight], 1)])
        return functional.linear(x, weight, torch.cat([self.bias, self.imaginary.bias]))


class Wire(Network):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        units = max(1, int(spec.width / math.sqrt(2)))
        self.first = spec.first_layer(units)
        self.hidden = nn.ModuleList(ComplexLinear(units, units) for _ in range(spec.depth - 1))
        self.last = ComplexLinear(units, spec.outputs)

    def stored(self) -> Tensors:
        return _numbered("layer", [self.first, *self.hidden, self.last])

    def forward(self, x: Tensor) -> Tensor:
        def polar(logarithm: Tensor, angle: Tensor) -> Tensor:
            magnitude = logarithm.exp()
            return torch.cat([magnitude * angle.cos(), magnitude * angle.sin()], 1)

        p = self.first(x)
        x = polar(-(self.options["firstScale"] ** 2) * p.square(), self.options["firstOmega"] * p)
        omega, scale = self.options["omega"], self.options["scale"]
        for layer in self.hidden:
            p, q = layer(x).chunk(2, 1)
            x = polar(-omega * q - scale**2 * (p.square() + q.square()), omega * p)
        return self.last.forward(x, only_real=True)


class FourierFilter(ExactLinear):
    def __init__(self, spec: Spec, scale: float | Tensor) -> None:
        super().__init__(spec.inputs, spec.width)
        self.weight.data *= scale
        _uniform(self.bias, math.pi)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).sin()


class GaborFilter(FourierFilter):
    def __init__(self, spec: Spec, scale: float) -> None:
        gamma = torch.distributions.Gamma(spec.options["gammaShape"] / spec.depth, 1.0).sample((spec.width,))
        super().__init__(spec, scale * gamma.sqrt()[:, None])
        self.gamma = nn.Parameter(gamma)
        self.mu = nn.Parameter(2 * torch.rand(spec.width, spec.inputs) - 1)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            distance = torch.addmm(x.square().sum(1, keepdim=True) + self.mu.square().sum(1), x, self.mu.T, alpha=-2)
        return super().forward(x) * torch.exp(-0.5 * self.gamma * distance)


class IntegerFilter(nn.Module):
    """Sines with frozen whole numbers of cycles per `period`, and trained phases."""

    def __init__(self, cycles: Tensor, period: Tensor, phase_bound: float) -> None:
        super().__init__()
        self.frequencies = nn.Buffer(cycles.float())
        self.period = nn.Buffer(period, persistent=False)
        self.bias = nn.Parameter(torch.empty(len(cycles)).uniform_(-phase_bound, phase_bound))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return torch.sin(functional.linear(x, 2 * math.pi * self.frequencies / self.period, self.bias))


def _hidden_layers(spec: Spec, bound: float) -> nn.ModuleList:
    layers = [nn.Linear(spec.width, spec.width) for _ in range(spec.depth - 1)]
    for layer in layers:
        _uniform(layer.weight, bound)
    return nn.ModuleList(layers)


class Mfn(Network):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        kind = GaborFilter if self.options["filter"] == "GABOR" else FourierFilter
        scale = self.options["inputScale"] / math.sqrt(spec.depth)
        self.filters = nn.ModuleList(kind(spec, scale) for _ in range(spec.depth))
        self.hidden = _hidden_layers(spec, math.sqrt(self.options["weightScale"] / spec.width))
        self.last = nn.Linear(spec.width, spec.outputs)

    def stored(self) -> Tensors:
        return _numbered("filter", self.filters) | _numbered("layer", [*self.hidden, self.last], 1)

    def forward(self, x: Tensor) -> Tensor:
        u = self.filters[0](x)
        for layer, g in zip(self.hidden, list(self.filters)[1:], strict=True):
            u = layer(u) * g(x)
        return self.last.forward(u)


class Bacon(Network):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        levels = self.options["detailLevels"]
        # The finest head follows the last filter. Each coarser one has half the band, and about half the filters.
        self.taps = [(spec.depth - 1) >> shift for shift in reversed(range(levels))]
        shares: list[float] = []
        for level, tap in enumerate(self.taps):
            count = tap + 1 - len(shares)
            shares += [(2.0 ** (level + 1 - levels) - sum(shares)) / max(count, 1)] * count
        self.filters = nn.ModuleList()
        for share in shares:
            bands = [round(share * self.options["bandwidth"] * side / 2) for side in spec.size]
            cycles = torch.stack([torch.randint(-band, band + 1, (spec.width,)) for band in bands], 1)
            self.filters.append(IntegerFilter(cycles, torch.tensor(spec.spans), math.pi))
        self.hidden = _hidden_layers(spec, math.sqrt(6 / spec.width))
        heads = [nn.Linear(spec.width, spec.outputs) for _ in self.taps]
        for head in heads:
            _uniform(head.weight, math.sqrt(6 / spec.width))
        self.heads = nn.ModuleList(heads)

    def stored(self) -> Tensors:
        return _numbered("filter", self.filters) | _numbered("layer", self.hidden, 1) | _numbered("head", self.heads)

    def products(self, x: Tensor) -> list[Tensor]:
        products = [self.filters[0](x)]
        for layer, g in zip(self.hidden, list(self.filters)[1:], strict=True):
            products.append(layer(products[-1]) * g(x))
        return products

    def estimates(self, x: Tensor) -> Tensor:
        products = self.products(x)
        return torch.stack([head(products[tap]) for head, tap in zip(self.heads, self.taps, strict=True)])

    def forward(self, x: Tensor) -> Tensor:
        values: Tensor = self.heads[self.level](self.products(x)[self.taps[self.level]])
        return values


def spectral_sampling(options: Json, axes: int) -> Tensor:
    """TUNER's input frequencies: the unit vectors, many low ones, and a sparse lattice of high ones."""
    rows, band, low_band = options["inputWidth"] - axes, options["band"], options["lowBand"]
    low_rows = round(options["lowShare"] * rows)
    high_rows = rows - low_rows
    low = torch.randint(-low_band, low_band + 1, (low_rows, axes))
    low[:, 0] = torch.randint(low_band + 1, (low_rows,))
    q = int((high_rows / 2 ** (axes - 1)) ** (1 / axes)) + 1
    values = torch.arange(-band, band + 1, max(band // q, 1))
    pool = torch.cartesian_prod(values[: q + 2], *[values] * (axes - 1)).reshape(-1, axes)
    chosen = torch.randperm(len(pool))[:high_rows] if len(pool) >= high_rows else torch.randint(len(pool), (high_rows,))
    return torch.cat([torch.eye(axes), low, pool[chosen]])


class Tuner(Network):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        options, omega = self.options, self.options["omega"]
        cycles = spectral_sampling(options, spec.inputs)
        self.first = IntegerFilter(cycles, torch.tensor(float(options["period"])), 1 / math.sqrt(spec.inputs))
        widths = [len(cycles), *[spec.width] * (spec.depth - 1), spec.outputs]
        self.layers = list(itertools.starmap(nn.Linear, itertools.pairwise(widths)))
        self.layer = nn.ModuleList(self.layers)
        for layer in self.layers:
            _uniform(layer.weight, math.sqrt(6 / layer.in_features) / omega)
        # Per hidden matrix and column, over omega.
        deep = [torch.full((spec.width,), options["deepBound"] / omega) for _ in range(spec.depth - 2)]
        self.bounds = nn.ParameterList([self.input_bounds(), *deep][: spec.depth - 1])
        self.bounds.requires_grad_(options["bounds"] == "LEARNED")

    def stored(self) -> Tensors:
        bounds: list[Tensor] = list(self.bounds) if self.options["bounds"] == "LEARNED" else []
        return _numbered("layer", [self.first, *self.layers]) | {f"layer.{k}.bound": b for k, b in enumerate(bounds, 1)}

    def input_bounds(self) -> Tensor:
        options, cycles = self.options, self.first.frequencies
        size = cycles.abs().amax(1) if options["boundRule"] == "STATED" else math.pi**2 * cycles.amax(1)
        bounds = torch.where(size <= options["lowBand"], float(options["lowBound"]), float(options["highBound"]))
        return bounds / float(options["omega"])

    def forward(self, x: Tensor) -> Tensor:
        omega, learned = self.options["omega"], self.options["bounds"] == "LEARNED"
        x = self.first(x)
        for layer, bound in zip(self.layers[:-1], self.bounds, strict=True):
            weight = bound * torch.tanh(omega * layer.weight) if learned else layer.weight
            x = torch.sin(functional.linear(x, omega * weight, omega * layer.bias))
        return self.layers[-1].forward(x)

    def penalty(self) -> Tensor | float:
        if self.options["bounds"] != "LEARNED":
            return 0.0
        return float(self.options["boundPenalty"]) * torch.stack([bound.mean() for bound in self.bounds]).sum()

    def project(self) -> None:
        for layer, bound in zip(self.layers[:-1], self.bounds, strict=True):
            if self.options["bounds"] == "FIXED":
                layer.weight.data.clamp_(-bound, bound)
            elif self.options["bounds"] == "LEARNED":
                bound.data.abs_()


class Smn(Network):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)

        def matrix(inputs: int, outputs: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(outputs, inputs).uniform_(-1, 1))

        sines = ("high", "middle", "low")[: self.options["sines"]]
        self.omegas = [self.options[f"{sine}Omega"] for sine in sines]
        amplitudes = torch.tensor([float(self.options[f"{sine}Amplitude"]) for sine in sines])
        self.amplitudes = nn.Parameter(amplitudes, requires_grad=self.options["learnAmplitudes"])
        self.first = spec.first_layer(spec.width, bias=self.options["withPhases"])
        _uniform(self.first.weight, math.sqrt(9 / spec.inputs))
        if self.options["withPhases"]:
            _uniform(self.first.bias, 1)
        self.masks = nn.ParameterList(matrix(spec.width, spec.width) for _ in range(spec.depth - 1))
        self.filters = nn.ParameterList(matrix(spec.width, spec.width) for _ in range(spec.depth - 1))
        self.last = matrix(2 * spec.width, spec.outputs)

    def stored(self) -> Tensors:
        layers = {f"layer.{k}.weight": w for k, w in enumerate([self.first.weight, *self.filters, self.last])}
        if self.options["withPhases"]:
            layers["layer.0.bias"] = self.first.bias
        return layers | {f"mask.{k}.weight": w for k, w in enumerate(self.masks, 1)} | {"amplitudes": self.amplitudes}

    def forward(self, x: Tensor) -> Tensor:
        def apply(weight: Tensor, x: Tensor) -> Tensor:
            return functional.linear(x, math.sqrt(6 / weight.shape[1]) * weight)

        v = self.options["inputGain"] * self.first(x)
        z = sum(a * torch.sin(omega * v) for a, omega in zip(self.amplitudes, self.omegas, strict=True))
        mask = apply(self.masks[0], z).sin()
        z = z + mask
        for mask_weight, filter_weight in zip(list(self.masks)[1:], list(self.filters)[:-1], strict=True):
            mask = apply(mask_weight, mask)
            mask = mask.relu() if self.options["mask"] == "RELU" else mask.sin()
            z = apply(filter_weight, z).sin()
            z = z * mask if self.options["modulation"] == "PRODUCT" else z + mask
        last = apply(self.filters[-1], z).sin()
        return apply(self.last, torch.cat([z, last.square() if self.options["selfMask"] else last], 1))
