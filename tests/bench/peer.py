"""The peer: a small Instant-NGP hash grid in compiled PyTorch.

It has 8 levels of 2 features, tables of 2^15 and two hidden layers of 32. Compiling is not counted in its time. Its
batch size and learning rate are the best of a search at 10 s (`./run bench --only peer_settings` repeats it).
"""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch._dynamo.utils import counters

from tests.bench.pictures import Pixels, psnr

LEVELS = 8
FEATURES = 2
TABLE_SIZE = 2**15
COARSEST = 16
BATCH_SIZE = 4096
LEARNING_RATE = 0.02
QUERY_BATCH_SIZES = (16384, 65536, 262144)


class HashGrid(nn.Module):
    def __init__(self, finest: int, levels: int = LEVELS, width: int = 32) -> None:
        super().__init__()
        self.resolutions = [round(COARSEST * (finest / COARSEST) ** (i / (levels - 1))) for i in range(levels)]
        sizes = [min(TABLE_SIZE, (resolution + 1) ** 2) for resolution in self.resolutions]
        self.tables = nn.ParameterList(torch.empty(size, FEATURES).uniform_(-1e-4, 1e-4) for size in sizes)
        self.network = nn.Sequential(
            nn.Linear(levels * FEATURES, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3)
        )

    def forward(self, points: Tensor) -> Tensor:
        features = []
        for resolution, table in zip(self.resolutions, self.tables, strict=True):
            position = points * resolution
            cell = position.floor().clamp(0, resolution - 1)
            fx, fy = (position - cell).unbind(1)
            x, y = cell.long().unbind(1)
            dense = (resolution + 1) ** 2 <= TABLE_SIZE
            corners = []
            for dx, dy in ((0, 0), (1, 0), (0, 1), (1, 1)):
                row = (y + dy) * (resolution + 1 if dense else 2654435761)
                index = x + dx + row if dense else ((x + dx) ^ row) & (TABLE_SIZE - 1)
                corners.append(table[index] * ((fx if dx else 1 - fx) * (fy if dy else 1 - fy))[:, None])
            features.append(corners[0] + corners[1] + corners[2] + corners[3])
        values: Tensor = self.network(torch.cat(features, 1))
        return values + 0.5


def pixel_centres(height: int, width: int) -> Tensor:
    return torch.cartesian_prod((torch.arange(height) + 0.5) / height, (torch.arange(width) + 0.5) / width).flip(1)


def schedule(progress: float) -> float:
    """The learning rate relative to its peak: a warm-up and a linear decay."""
    return min(progress / 0.02, 1) * (1 - progress)


def train(optimizer: torch.optim.Optimizer, step: Callable[[], object], seconds: float, learning_rate: float) -> None:
    """Repeats `step` for `seconds`, with the rate on its schedule. Calls that compile, and the first, are not timed."""
    optimizer.param_groups[0]["lr"] = 0.0
    step()
    spent = 0.0
    while spent < seconds:
        optimizer.param_groups[0]["lr"] = learning_rate * schedule(spent / seconds)
        graphs, start = counters["stats"]["unique_graphs"], time.perf_counter()
        step()
        if counters["stats"]["unique_graphs"] == graphs:
            spent += time.perf_counter() - start


def loss(model: nn.Module, points: Tensor, colours: Tensor, chosen: Tensor) -> Tensor:
    values: Tensor = model(points[chosen])
    return (values - colours[chosen]).square().mean()


_compiled_loss = torch.compile(loss, dynamic=False)


def fit(
    pixels: Pixels, seconds: float, batch_size: int = BATCH_SIZE, learning_rate: float = LEARNING_RATE
) -> tuple[HashGrid, float]:
    """Trains for `seconds`. Returns the model and its PSNR on the pixel grid."""
    height, width, _ = pixels.shape
    points, colours = pixel_centres(height, width), torch.from_numpy(pixels).reshape(-1, 3)
    torch.manual_seed(0)
    model = HashGrid(max(height, width))
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), eps=1e-15, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(_compiled_loss(model, points, colours, torch.randint(len(points), (batch_size,))))
        optimizer.step()

    train(optimizer, step, seconds, learning_rate)
    with torch.no_grad():
        return model, psnr(model(points).reshape(pixels.shape).numpy(), pixels)


def query_rate(model: HashGrid, points: Tensor) -> float:
    """Points per second, at the best batch size."""
    compiled: Callable[[Tensor], Tensor] = torch.compile(model, dynamic=False)

    def rate(batch_size: int) -> float:
        start = time.perf_counter()
        for batch in torch.split(points, batch_size):
            compiled(batch)
        return len(points) / (time.perf_counter() - start)

    with torch.no_grad():
        return max(statistics.median(rate(size) for _ in range(7)) for size in QUERY_BATCH_SIZES)
