"""Measurements on scenes, through the `inr` command and a real server. Every PSNR is on held-out views."""

import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.bench.pictures import Pixels, read
from tests.bench.scene_data import Views, read_views
from tests.bench.scene_peer import Nerf
from tests.bench.sections import MODEL, Bench

# Each level in dB, and the most seconds that it may take.
CPU_LEVELS = ((26.05, 10), (30, 60), (33, 600))
# The same, and the budget that is tried.
GPU_LEVELS = ((33, 3, 3), (36, 60, 20))
BUDGETS = (1, 1.5, 2, 3, 7, 12, 20, 45, 60, 90, 150, 300, 600)
PEER_TIMES = 10
CAPTURE_FLOORS = {"fox": 26, "fern": 24, "can": 25}

# Each label, the flags that give it, and the PSNR that is published for Lego.
METHODS = (
    ("No encoding", "--arch relu", ""),
    ("Positional", "--arch relu-pe", "24.71"),
    ("Fourier features", "--arch fourier", ""),
    ("Integrated positional", "--arch relu --encoding integrated", ""),
    ("One dense grid", "--arch dense-grid", ""),
    ("Multi-level grids", "--arch multi-grid", ""),
    ("Hash grid (`auto`)", "--arch hash-grid", "36.39"),
    ("`nerf`", "--arch nerf", "32.54"),
    ("`mip-nerf`", "--arch mip-nerf", "35.70"),
    ("`zip-nerf`", "--arch zip-nerf", "35.79"),
    ("`incode`", "--arch incode", "26.05"),
    ("`siren`", "--arch siren", "25.89"),
    ("`wire`", "--arch wire", "25.26"),
    ("`gauss`", "--arch gauss", "24.42"),
    ("`smn`, with positional encoding", "--arch smn", "36.07"),
    ("`mip-nerf` on points", "--arch mip-nerf --set footprint=point", ""),
    ("`zip-nerf` on points", "--arch zip-nerf --set footprint=point", ""),
)


@dataclass
class Fitted:
    psnr: float
    ssim: float
    train_seconds: float
    wall_seconds: float  # With the upload and the scoring.
    model: Any


def fit(bench: Bench, scene: Path, *options: object) -> Fitted:
    start = time.perf_counter()
    job = bench.server.json("fit", scene, "--name", MODEL, "--replace", *options)
    wall_seconds = time.perf_counter() - start
    model = bench.server.json("models", "get", MODEL)
    (score,) = (score for score in model["scores"] if score["split"] == "HELD_OUT")
    return Fitted(score["psnr"], score["ssim"], job["trainSeconds"], wall_seconds, model)


def seconds_per_frame(bench: Bench, *options: object) -> float:
    """Of one `inr render` of the latest fit, with its PNG files written."""
    folder = bench.out / "views"
    for old in folder.glob("*.png"):
        old.unlink()
    start = time.perf_counter()
    bench.server.run("render", MODEL, "-o", folder, *options)
    return (time.perf_counter() - start) / len(list(folder.glob("*.png")))


def render_test_views(bench: Bench, scene: Path, views: Views, reduced_by: int = 1) -> tuple[list[Pixels], float]:
    size = f"{views.pixels.shape[2] // reduced_by}x{views.pixels.shape[1] // reduced_by}"
    seconds = seconds_per_frame(bench, "--cameras", scene / "transforms_test.json", "--size", size)
    files = [next((bench.out / "views").rglob(f"*{name}.png")) for name in views.names]
    return [read(file) for file in files], seconds


def objects(bench: Bench) -> list[Path]:
    return [scene for scene in bench.scenes if (scene / "transforms_test.json").exists()]


def scene_levels(bench: Bench) -> None:
    """Each level is reached by the first budget that does, and the peer then has ten times as long."""
    for scene in objects(bench):
        train, test = read_views(scene, "train"), read_views(scene, "test")
        columns = ("Level, dB", "Budget, s", "PSNR", "Whole `inr fit`, s", "Peer's PSNR in ten times the budget")
        bench.report.table(f"`auto` on {scene.name}", *columns, "Frame, ms", "Peer's frame, ms")
        budgets = iter(BUDGETS)
        for level, limit in CPU_LEVELS:
            for budget in budgets:
                if (ours := fit(bench, scene, "--time", f"{budget}s")).psnr >= level or budget >= limit:
                    break
            renders, frame = render_test_views(bench, scene, test)
            bench.report.below(
                "dB between our score and that of our PNG files", [abs(test.score(renders) - ours.psnr)], 0.1
            )
            layout = ours.model["domain"]["scene"]["layout"]
            peer = Nerf(layout["lower"], layout["upper"], PEER_TIMES * budget)
            peer.fit(train)
            pictures, times = zip(*(peer.render(test, view) for view in range(len(renders))), strict=True)
            peers, peer_frame = test.score(list(pictures)), statistics.median(times)
            bench.report.row(level, budget, ours.psnr, ours.wall_seconds, peers, 1000 * frame, 1000 * peer_frame)
            bench.report.at_least(f"dB within {limit} s", [ours.psnr], level)
            bench.report.below(f"the peer's dB in {PEER_TIMES} times our time to {level}", [peers], level)
            bench.report.at_least("times the peer's frame rate", [peer_frame / frame], 5)


def scene_captures(bench: Bench) -> None:
    columns = ("Capture", "Space", "PSNR", "SSIM", "Training, s", "Whole `inr fit`, s", "Frame, ms")
    bench.report.table("Real captures with no options, on every eighth view", *columns)
    for scene in (scene for scene in bench.scenes if scene not in objects(bench)):
        ours = fit(bench, scene)
        space = ours.model["domain"]["scene"]["layout"]["space"].lower()
        frame = seconds_per_frame(bench, "--orbit", 8 if bench.device == "cpu" else 100)
        bench.report.row(
            scene.name, space, ours.psnr, f"{ours.ssim:.3f}", ours.train_seconds, ours.wall_seconds, 1000 * frame
        )
        if scene.name in CAPTURE_FLOORS:
            bench.report.at_least(f"dB on {scene.name}", [ours.psnr], CAPTURE_FLOORS[scene.name])


def gpu_scenes(bench: Bench) -> None:
    rates = ("engine_frame_rate", "grpc_frame_rate", "grpc_png_frame_rate")
    for scene in objects(bench):
        columns = (
            "Budget, s",
            "PSNR",
            "SSIM",
            "Whole `inr fit`, s",
            "Frames a second at 800x800: engine",
            "gRPC",
            "PNG",
        )
        bench.report.table(f"`auto` on {scene.name}", *columns)
        fit(bench, scene, "--steps", 20)
        for level, limit, budget in GPU_LEVELS:
            ours = fit(bench, scene, "--time", f"{budget}s")
            figures = bench.query_figures()
            bench.report.row(
                budget, ours.psnr, f"{ours.ssim:.3f}", ours.wall_seconds, *(figures[rate] for rate in rates)
            )
            bench.report.at_least(f"dB within {limit} s", [ours.psnr], level)
            bench.report.at_least("frames a second at 800x800 through gRPC", [figures["grpc_frame_rate"]], 100)


def scene_methods(bench: Bench) -> None:
    budget = "4s" if bench.device == "cuda" else "10s"
    for scene in objects(bench):
        test = read_views(scene, "test")
        columns = ("Method", "Parameters", "Training, s", "PSNR", "At a quarter of the size", "Frame, ms", "Published")
        quarters = {}
        bench.report.table(f"The `fast` presets on {scene.name}", *columns)
        for label, flags, published in METHODS:
            ours = fit(bench, scene, *flags.split(), "--time", budget)
            quarters[label] = test.score(render_test_views(bench, scene, test, 4)[0], 4)
            frame = seconds_per_frame(bench, "--orbit", 4 if bench.device == "cpu" else 50)
            parameters = f"{int(ours.model['parameterCount']):,}"
            bench.report.row(label, parameters, ours.train_seconds, ours.psnr, quarters[label], 1000 * frame, published)
        gains = [quarters[name] - quarters[f"{name} on points"] for name in ("`mip-nerf`", "`zip-nerf`")]
        bench.report.at_least("dB that cones gain over points at a quarter of the size", gains, 0.01)


# These run on either device, and only on request.
SCENE_SECTIONS = {section.__name__: section for section in (scene_captures, scene_methods)}
