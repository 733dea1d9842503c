"""The CPU's measurements. Ours all go through the `inr` command and a real server, except the engine's own rates."""

import json
import re
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from tests.bench import peer, pictures
from tests.bench.pictures import Pixels, lanczos, psnr
from tests.bench.report import Report
from tests.support.server import BIN_DIR, Server

PARAMETERS = 265_000
MODEL = "bench"


@dataclass
class Fitted:
    pixels: Pixels  # The render on the pixel grid.
    wall_seconds: float
    train_seconds: float
    parameters: int
    size_bytes: int


@dataclass
class Bench:
    server: Server
    device: str  # The server's.
    inputs: list[Path]
    out: Path
    report: Report
    architectures: Sequence[str] = ()  # Those that the dense_ sections measure. Empty: all.
    scenes: Sequence[Path] = ()

    def render(self, scale: float) -> Pixels:
        self.server.run("render", MODEL, "--scale", scale, "-o", self.out / "render.npy")
        pixels: Pixels = np.load(self.out / "render.npy")
        return pixels

    def fit(self, path: Path, *options: object) -> Fitted:
        start = time.perf_counter()
        job = self.server.json("fit", path, "--name", MODEL, "--replace", *options)
        wall_seconds = time.perf_counter() - start
        model = self.server.json("models", "get", MODEL)
        return Fitted(
            self.render(1), wall_seconds, job["trainSeconds"], int(model["parameterCount"]), int(model["sizeBytes"])
        )

    def query_figures(self) -> dict[str, float]:
        """What query_bench measures of the latest fit."""
        command = [str(BIN_DIR / "query_bench"), self.server.address, MODEL, self.device]
        figures: dict[str, float] = json.loads(subprocess.check_output(command))
        return figures


def settings(architecture: str, **options: object) -> list[str]:
    """The flags of `inr fit` for an architecture and its options."""
    return ["--arch", architecture, *(f"--set={name}={value}" for name, value in options.items())]


def fitting(bench: Bench) -> None:
    title = f"PSNR in dB on the training pixels, with at most {PARAMETERS:,} parameters"
    columns = ("Peer, 10 s", "`auto`, 1 s", "`auto`, 10 s", "`hash-grid`, 1 s", "`hash-grid`, 10 s")
    bench.report.table(title, "Picture", *columns)
    rows, overheads, sizes = [], [], []
    for path in bench.inputs:
        pixels = pictures.read(path)
        row = [peer.fit(pixels, 10)[1]]
        for architecture in ("auto", "hash-grid"):
            for budget in ("1s", "10s"):
                fitted = bench.fit(path, "--arch", architecture, "--time", budget, "--max-parameters", PARAMETERS)
                row.append(psnr(fitted.pixels, pixels))
                overheads.append(fitted.wall_seconds - fitted.train_seconds)
                sizes.append(fitted.parameters)
        bench.report.row(path.stem, *row)
        rows.append(row)
    bench.report.row("Mean", *map(statistics.mean, zip(*rows, strict=True)))
    bench.report.at_least("dB over the peer's 10 s after 1 s", [row[1] - row[0] for row in rows], 0)
    bench.report.at_least("dB over the peer's 10 s after 10 s", [row[2] - row[0] for row in rows], 3.5)
    bench.report.at_least("parameters to spare", [PARAMETERS - max(sizes)], 0)
    bench.report.below("seconds that `inr fit` takes beyond training", overheads, 0.3)


def defaults(bench: Bench) -> None:
    columns = (
        "PSNR on the training pixels, dB",
        "Seconds in all",
        "Bytes per raw byte",
        "Half size against Lanczos, dB",
    )
    bench.report.table("A fit with no options", "Picture", *columns)
    rows = []
    for path in bench.inputs:
        pixels = pictures.read(path)
        fitted = bench.fit(path)
        reduced = psnr(bench.render(0.5), lanczos(pixels, 0.5).clip(0, 1))
        rows.append([psnr(fitted.pixels, pixels), fitted.wall_seconds, fitted.size_bytes / pixels.size, reduced])
        bench.report.row(path.stem, *rows[-1])
    bench.report.row("Mean", *map(statistics.mean, zip(*rows, strict=True)))
    bench.report.at_least("mean dB of a default fit", [statistics.mean(row[0] for row in rows)], 40)
    bench.report.below("seconds of a default fit", [row[1] for row in rows], 5)
    bench.report.below("stored bytes per raw byte", [row[2] for row in rows], 1)


def enlarging(bench: Bench) -> None:
    columns = ("Lanczos", "Default, less Lanczos", "Quarter-size model, less Lanczos of its own render")
    bench.report.table("PSNR in dB of an enlargement against the withheld original", "Picture", "Factor", *columns)
    default_gains, quarter_gains = [], []
    for path in bench.inputs:
        for factor in (2, 4):
            truth, low = pictures.reduce(pictures.read(path), factor)
            np.save(bench.out / "low.npy", low)
            classical = lanczos(low, factor)
            bench.fit(bench.out / "low.npy")
            enlarged = bench.render(factor)
            default_gains.append(psnr(enlarged, truth) - psnr(classical, truth))
            pictures.write(np.concatenate([enlarged, classical], 1), bench.out / f"{path.stem}-x{factor}.png")
            quarter = bench.fit(bench.out / "low.npy", "--max-parameters", low.size // 4)
            quarter_gains.append(psnr(bench.render(factor), truth) - psnr(lanczos(quarter.pixels, factor), truth))
            bench.report.row(path.stem, factor, psnr(classical, truth), default_gains[-1], quarter_gains[-1])
    print(f"\nEach enlargement is in {bench.out}, with Lanczos on its right.")
    bench.report.at_least("dB of a default enlargement over Lanczos", default_gains, -0.1)
    bench.report.at_least("dB of a quarter-size model over Lanczos of its render", quarter_gains, -0.1)


def querying(bench: Bench) -> None:
    path = bench.inputs[0]
    pixels = pictures.read(path)
    model, _ = peer.fit(pixels, 1)
    count = 2**22
    centres = peer.pixel_centres(*pixels.shape[:2])
    theirs = {
        "scattered": peer.query_rate(model, torch.rand(count, 2)),
        "centres": peer.query_rate(model, centres[torch.arange(count) % len(centres)]),
    }
    ours = []
    for options in (("--time", "1s", "--max-parameters", PARAMETERS), ()):
        bench.fit(path, *options)
        ours.append(bench.query_figures())

    columns = ("Peer", f"{PARAMETERS:,} parameters", "No options")
    bench.report.table(f"Millions of points a second, on {path.stem}", "", *columns)
    for label, key, peer_rate in (
        ("Scattered points, in the engine", "engine_scattered_rate", theirs["scattered"]),
        ("Pixel centres as points, in the engine", "engine_centres_rate", theirs["centres"]),
        ("8x render, in the engine", "engine_render_rate", None),
        ("Scattered points, through gRPC", "grpc_scattered_rate", None),
        ("8x render as floats, through gRPC", "grpc_render_rate", None),
        ("The same bytes as a bare gRPC stream, with nothing computed", "bare_stream_rate", None),
        ("8x render as JPEG, through gRPC", "grpc_jpeg_rate", None),
    ):
        bench.report.row(label, peer_rate / 1e6 if peer_rate else "", *(rates[key] / 1e6 for rates in ours))
    small = ours[0]
    one_point, health = small["one_point_seconds"], small["health_seconds"]
    print(f"\nOne point takes {one_point * 1e6:.0f} µs, a health check {health * 1e6:.0f} µs.")
    ratios = [small[f"engine_{kind}_rate"] / rate for kind, rate in theirs.items()]
    bench.report.at_least("times the peer's query rate", ratios, 2)
    kept = [rates["grpc_render_rate"] / rates["engine_render_rate"] for rates in ours]
    bench.report.at_least("share of the engine's render rate that gRPC keeps", kept, 0.7)
    latencies = [rates["one_point_seconds"] / rates["health_seconds"] for rates in ours]
    bench.report.below("one point's time over a health check's", latencies, 2)


def large(bench: Bench) -> None:
    path = bench.out / "large.jpg"
    pictures.write_mosaic(bench.inputs, 6000, 4000, path)
    bench.report.table("A 24-megapixel JPEG with no options", "Fit, s", "PSNR, dB", "Render to JPEG, s", "Peak GiB")
    with Server("--device", bench.device) as server:
        start = time.perf_counter()
        job = server.json("fit", path, "--name", MODEL)
        fitted = time.perf_counter()
        server.run("render", MODEL, "-o", bench.out / "large-render.jpg")
        rendered = time.perf_counter()
        peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())
    assert peak is not None
    peak_gib = int(peak[1]) / 2**20
    bench.report.row(fitted - start, job["progress"]["psnr"], rendered - fitted, peak_gib)
    bench.report.below("GiB for a 24-megapixel fit and render", [peak_gib], 2)


def peer_settings(bench: Bench) -> None:
    """The search behind the peer's batch size and learning rate."""
    rates = (0.01, 0.02, 0.04)
    pixels = pictures.read(bench.inputs[0])
    bench.report.table("The peer's PSNR in dB after 10 s", "Batch", *(f"Rate {rate}" for rate in rates))
    for batch_size in (1024, 2048, 4096, 8192, 16384):
        bench.report.row(batch_size, *(peer.fit(pixels, 10, batch_size, rate)[1] for rate in rates))


SECTIONS = {section.__name__: section for section in (fitting, defaults, enlarging, querying, large, peer_settings)}
