"""The peers on a GPU: tiny-cuda-nn if it is installed, and compiled PyTorch in bfloat16 with CUDA graphs.

Compiling and capturing are not counted in their times.
"""

import copy
import functools
import importlib
import importlib.util
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tests.bench import peer
from tests.bench.pictures import Pixels, psnr

# The settings of tiny-cuda-nn's image sample. Its features, table size and coarsest grid are also the CPU peer's.
LEVELS = 16
GROWTH = 1.5
FINEST = round(peer.COARSEST * GROWTH ** (LEVELS - 1))
HIDDEN_LAYERS = 2
WIDTH = 64
LEARNING_RATE = 0.01

SIREN_WIDTH = 256
# After the first, which takes the coordinates.
SIREN_LAYERS = 3
OMEGA = 30

# Keeps tiny-cuda-nn's float16 gradients from underflowing. Adam's steps do not depend on it.
LOSS_SCALE = 64
QUERY_BATCH_SIZE = 2**20

Work = Callable[[], object]


class Siren(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(2, SIREN_WIDTH)
        self.hidden = nn.ModuleList(nn.Linear(SIREN_WIDTH, SIREN_WIDTH) for _ in range(SIREN_LAYERS))
        self.last = nn.Linear(SIREN_WIDTH, 3)
        bound = math.sqrt(6 / SIREN_WIDTH) / OMEGA
        for weight in (*self.hidden.parameters(), self.last.weight):
            nn.init.uniform_(weight, -bound, bound)

    def forward(self, points: Tensor) -> Tensor:
        # Not a matrix product, which would round the coordinates to bfloat16.
        values = (OMEGA * (((2 * points - 1)[:, None] * self.first.weight).sum(2) + self.first.bias)).sin()
        for layer in self.hidden:
            values = (OMEGA * layer(values)).sin()
        colours: Tensor = self.last(values)
        return colours + 0.5


@dataclass
class Peer:
    name: str
    model: nn.Module
    learning_rate: float
    # How many times its speed ours is to be.
    target: float
    # A mode of torch.compile. None for a library with kernels of its own, which is neither compiled nor captured.
    compile_mode: str | None


def _tiny_cuda_nn(jit_fusion: bool) -> nn.Module:
    encoding = {
        "otype": "HashGrid",
        "n_levels": LEVELS,
        "n_features_per_level": peer.FEATURES,
        "log2_hashmap_size": int(math.log2(peer.TABLE_SIZE)),
        "base_resolution": peer.COARSEST,
        "per_level_scale": GROWTH,
    }
    network = {
        "otype": "FullyFusedMLP",
        "activation": "ReLU",
        "output_activation": "None",
        "n_neurons": WIDTH,
        "n_hidden_layers": HIDDEN_LAYERS,
    }
    model = importlib.import_module("tinycudann").NetworkWithInputEncoding(2, 3, encoding, network)
    model.jit_fusion = jit_fusion
    assert isinstance(model, nn.Module)
    return model


def hash_grid_peers(device: str) -> list[Peer]:
    if device == "cpu" or importlib.util.find_spec("tinycudann") is None:
        return [Peer("PyTorch", peer.HashGrid(FINEST, LEVELS, WIDTH), LEARNING_RATE, 10, "default")]
    peers = [Peer("tiny-cuda-nn, JIT off", _tiny_cuda_nn(False), LEARNING_RATE, 2, None)]
    if getattr(importlib.import_module("tinycudann"), "supports_jit_fusion", lambda: False)():
        peers.append(Peer("tiny-cuda-nn, JIT on", _tiny_cuda_nn(True), LEARNING_RATE, 1, None))
    else:
        print("This tiny-cuda-nn has no JIT fusion here, so that target is not checked.")
    return peers


def siren_peer(device: str) -> Peer:
    # Tuning lets it fuse each sine into its matrix product.
    return Peer("PyTorch", Siren(), 1e-4, 2, "default" if device == "cpu" else "max-autotune-no-cudagraphs")


def _captured(work: Work) -> Work:
    """`work` as a CUDA graph. The caller keeps alive the tensors that it uses."""
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay


class Runner:
    """Trains and queries one peer on one picture."""

    def __init__(self, contender: Peer, pixels: Pixels, batch_size: int, device: str) -> None:
        self.peer = contender
        self._pixels = pixels
        self._batch_size = batch_size
        self._device = device
        self._model = contender.model.to(device)
        self._initial_weights = copy.deepcopy(self._model.state_dict())
        self._points = peer.pixel_centres(*pixels.shape[:2]).to(device)
        self._colours = torch.from_numpy(pixels).reshape(-1, 3).to(device)
        self._rate = torch.zeros((), device=device)
        self._optimizer = torch.optim.Adam(
            self._model.parameters(), self._rate, (0.9, 0.99), 1e-15, fused=True, capturable=device == "cuda"
        )
        self._loss = self._compiled(peer.loss)

    @functools.cached_property
    def _step(self) -> Work:
        return self._prepared(self._train_once)

    def parameters(self) -> int:
        return sum(parameter.numel() for parameter in self._model.parameters())

    def train(self, steps: int) -> float:
        """Trains from the initial weights, and returns the seconds taken."""
        train_once = self._step
        self._model.load_state_dict(self._initial_weights)
        for state in self._optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()

        def run() -> None:
            for step in range(steps):
                self._rate.fill_(self.peer.learning_rate * peer.schedule((step + 0.5) / steps))
                train_once()

        return self._seconds(run)

    @torch.no_grad()
    def psnr(self) -> float:
        return psnr(self._model(self._points).float().reshape(self._pixels.shape).cpu().numpy(), self._pixels)

    @torch.no_grad()
    def query_rates(self, count: int) -> tuple[float, float]:
        """Scattered points a second: from host memory to host memory as ours are timed, and kept on the device."""
        host_points, host_values = torch.rand(count, 2), torch.zeros(count, 3)
        points, values = host_points.to(self._device), host_values.to(self._device)
        forward = self._compiled(self._model)

        def query() -> None:
            for first in range(0, count, QUERY_BATCH_SIZE):
                batch = slice(first, first + QUERY_BATCH_SIZE)
                values[batch] = forward(points[batch])

        on_device = self._prepared(query)

        def with_copies() -> None:
            points.copy_(host_points)
            on_device()
            host_values.copy_(values)

        def rate(work: Work) -> float:
            return count / statistics.median(self._seconds(work) for _ in range(9))

        return rate(with_copies), rate(on_device)

    def _train_once(self) -> None:
        self._optimizer.zero_grad()
        chosen = torch.randint(len(self._points), (self._batch_size,), device=self._device)
        torch.autograd.backward(LOSS_SCALE * self._loss(self._model, self._points, self._colours, chosen))
        self._optimizer.step()

    def _compiled(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        if self.peer.compile_mode is None:
            return function
        compiled: Callable[..., Tensor] = torch.compile(
            function, fullgraph=True, dynamic=False, mode=self.peer.compile_mode
        )
        reduced: Callable[..., Tensor] = torch.autocast(self._device, torch.bfloat16, cache_enabled=False)(compiled)
        return reduced

    def _prepared(self, work: Work) -> Work:
        if self._device == "cuda" and self.peer.compile_mode is not None:
            return _captured(work)
        work()  # Compiles.
        return work

    def _seconds(self, work: Work) -> float:
        wait = torch.get_device_module(self._device).synchronize
        wait()
        start = time.perf_counter()
        work()
        wait()
        return time.perf_counter() - start
