"""The peer for scenes: a hash-grid NeRF with an occupancy grid, in compiled PyTorch.

It is given our bounds, and is about the size of our own field. Rays stop early, in training too, and only the samples
that matter get a colour. Compiling is not counted in its time.
"""

import itertools
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from tests.bench import peer
from tests.bench.pictures import Pixels
from tests.bench.scene_data import Views

RESOLUTIONS = (16, 32, 64, 112, 200, 352)
FEATURES = 4
TABLE_SIZE = 2**16
CELLS = 64
LEARNING_RATE = 0.04
FIRST_DENSITY = 4.0
LEAST_LIGHT = 0.01
LEAST_ALPHA = 0.002
RAYS_PER_PIECE = 16384


def harmonics(directions: Tensor) -> Tensor:
    """They span the first three bands, and the layer after them scales each."""
    x, y, z = directions.unbind(1)
    return torch.stack([x, y, z, x * y, y * z, x * z, 1.5 * z * z - 0.5, x * x - y * y], 1)


class Field(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        sizes = [min(TABLE_SIZE, (resolution + 1) ** 3) for resolution in RESOLUTIONS]
        self.tables = nn.ParameterList(torch.empty(size, FEATURES).uniform_(-1e-4, 1e-4) for size in sizes)
        self.shape = nn.Sequential(nn.Linear(len(sizes) * FEATURES, 64), nn.ReLU(), nn.Linear(64, 16))
        self.shade = nn.Sequential(nn.Linear(24, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))

    def geometry(self, points: Tensor) -> Tensor:
        features = []
        for resolution, table in zip(RESOLUTIONS, self.tables, strict=True):
            cell = (points * resolution).floor().clamp(0, resolution - 1)
            fx, fy, fz = (points * resolution - cell).unbind(1)
            x, y, z = cell.long().unbind(1)
            side = resolution + 1
            corners = []
            for dx, dy, dz in itertools.product((0, 1), repeat=3):
                hashed = ((x + dx) ^ (y + dy) * 2654435761 ^ (z + dz) * 805459861) & (TABLE_SIZE - 1)
                index = x + dx + side * (y + dy + side * (z + dz)) if side**3 <= TABLE_SIZE else hashed
                weight = (fx if dx else 1 - fx) * (fy if dy else 1 - fy) * (fz if dz else 1 - fz)
                corners.append(table[index] * weight[:, None])
            features.append(sum(corners[1:], corners[0]))
        geometry: Tensor = self.shape(torch.cat(features, 1))
        return geometry

    def density(self, points: Tensor) -> Tensor:
        return FIRST_DENSITY * self.geometry(points)[:, 0].clamp(max=15).exp()

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        geometry = self.geometry(points)
        colour = self.shade(torch.cat([geometry, harmonics(directions)], 1)).sigmoid()
        return FIRST_DENSITY * geometry[:, 0].clamp(max=15).exp(), colour


def occupied_steps(occupied: Tensor, starts: Tensor, strides: Tensor, steps: Tensor) -> Tensor:
    points = starts[:, None] + strides[:, None] * steps[:, None]
    x, y, z = (points * CELLS).long().clamp(0, CELLS - 1).unbind(2)
    return occupied[x, y, z] & ((points >= 0) & (points < 1)).all(2)


_density: Callable[[Field, Tensor], Tensor] = torch.compile(Field.density, dynamic=True)
_shaded = torch.compile(Field.forward, dynamic=True)
_occupied_steps = torch.compile(occupied_steps, dynamic=True)


class Nerf:
    def __init__(self, lower: list[float], upper: list[float], seconds: float) -> None:
        torch.manual_seed(0)
        self.seconds = seconds
        # The best of a few tried at about 10 s, and from there they grow with the budget as ours do.
        self.steps_across = round(88 * (seconds / 10) ** 0.2)
        self.step_samples = 4096 * (seconds / 10) ** 0.4
        self.lower, self.extent = torch.tensor(lower), torch.tensor(upper) - torch.tensor(lower)
        self.step = float(self.extent.max()) / self.steps_across
        self.field = Field()
        self.records = torch.full((CELLS,) * 3, FIRST_DENSITY)
        self.occupied = self.records > 0

    @torch.no_grad()
    def visible(self, origins: Tensor, directions: Tensor, jitter: Tensor | float) -> tuple[Tensor, Tensor]:
        """The ray and the point in the unit cube of each sample that matters, ray by ray."""
        origins, strides = (origins - self.lower) / self.extent, directions * self.step / self.extent
        low, high = -origins / strides, (1 - origins) / strides
        enter, leave = torch.minimum(low, high).amax(1), torch.maximum(low, high).amin(1)
        starts = origins + strides * (enter + jitter)[:, None]
        hits = (leave > enter).nonzero()[:, 0]
        steps = torch.arange(int((leave - enter).max().clamp(min=2)) + 1.0)
        hit, step = _occupied_steps(self.occupied, starts[hits], strides[hits], steps).nonzero().unbind(1)
        counts = torch.bincount(hit, minlength=len(hits))
        first, left = counts.cumsum(0) - counts, torch.ones(len(hits))
        alive, done = (counts > 0).nonzero()[:, 0], 0
        kept = [hit[:0]]
        while len(alive) > 0:
            ranks = done + torch.arange(max(8, done))
            exists = ranks < counts[alive, None]
            index = (first[alive, None] + ranks)[exists]
            rays = hits[hit[index]]
            depth = torch.zeros(exists.shape)
            depth[exists] = _density(self.field, starts[rays] + strides[rays] * step[index, None]) / self.steps_across
            light = left[alive, None] * (depth - depth.cumsum(1)).exp()
            kept.append(index[((light > LEAST_LIGHT) & (depth > LEAST_ALPHA))[exists]])
            left[alive] *= (-depth.sum(1)).exp()
            done += len(ranks)
            alive = alive[(left[alive] > LEAST_LIGHT) & (counts[alive] > done)]
        index = torch.cat(kept).sort().values
        rays = hits[hit[index]]
        return rays, starts[rays] + strides[rays] * step[index, None]

    def colours(
        self, origins: Tensor, directions: Tensor, behind: Tensor, jitter: Tensor | float
    ) -> tuple[Tensor, int]:
        """Also returns how many samples they took."""
        rays, points = self.visible(origins, directions, jitter)
        if len(rays) < 2:
            return behind, 0
        density, colour = _shaded(self.field, points, directions[rays])
        depth = density / self.steps_across
        before = depth.double().cumsum(0) - depth
        counts = torch.bincount(rays, minlength=len(origins))
        weight = (before[(counts.cumsum(0) - counts)[rays]] - before).float().exp() * -(-depth).expm1()
        return behind.index_add(0, rays, weight[:, None] * (colour - behind[rays])), len(rays)

    @torch.no_grad()
    def update_occupancy(self, step: int) -> None:
        due = torch.rand(self.records.shape) < torch.where(self.occupied, 0.5, 0.1)
        cells = due.nonzero()
        found = _density(self.field, (cells.contiguous() + torch.rand(cells.shape)) / CELLS)
        self.records[due] = torch.maximum(self.records[due] * 0.5, found)
        self.occupied = self.records > min(1 + step / 128, 2)

    def fit(self, views: Views) -> None:
        optimizer = torch.optim.Adam(self.field.parameters(), betas=(0.9, 0.99), eps=1e-15, fused=True)
        pixels = views.pixels.reshape(-1, 4)
        steps, rays = itertools.count(), 256

        def step() -> None:
            nonlocal rays
            if (index := next(steps)) % 16 == 0:
                self.update_occupancy(index)
            chosen = torch.randint(len(pixels), (rays,))
            colour, alpha = torch.split(pixels[chosen], [3, 1], 1)
            behind = torch.rand(rays, 3)
            rendered, samples = self.colours(*views.rays(chosen), behind, torch.rand(rays))
            optimizer.zero_grad()
            torch.autograd.backward((rendered - torch.lerp(behind, colour, alpha)).square().mean())
            optimizer.step()
            rays = int(rays * min(self.step_samples / max(samples, 1), 2)) + 1

        peer.train(optimizer, step, self.seconds, LEARNING_RATE)

    @torch.no_grad()
    def render(self, views: Views, view: int) -> tuple[Pixels, float]:
        """A view over white, and the seconds that it took."""
        _, height, width, _ = views.pixels.shape
        start = time.perf_counter()
        pieces = torch.split(view * height * width + torch.arange(height * width), RAYS_PER_PIECE)
        colours = [self.colours(*views.rays(piece), torch.ones(len(piece), 3), 0.5)[0] for piece in pieces]
        return torch.cat(colours).reshape(height, width, 3).numpy(), time.perf_counter() - start
