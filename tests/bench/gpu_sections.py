"""The GPU's measurements, with the peers on the same card. On the CPU they shrink to a rehearsal of their logic.

`python -m tests.bench.gpu_sections PICTURE...` only compiles and tunes the peers for those pictures, side by side.
PyTorch keeps the results, which saves the benchmark most of its time.
"""

import multiprocessing
import re
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.bench import gpu_peers, peer, pictures
from tests.bench.gpu_peers import Runner
from tests.bench.pictures import psnr
from tests.bench.sections import Bench, settings
from tests.support.server import Server


@dataclass(frozen=True)
class Sizes:
    grid_batch: int
    siren_batch: int
    timed_steps: int
    # The lengths of the peer's fits whose PSNR we chase.
    race_steps: tuple[int, ...]
    query_points: int
    # Small enough for the CPU to make the float32 fit in seconds.
    precision_batch: int
    precision_steps: int


SIZES = {
    "cuda": Sizes(2**18, 2**16, 500, (100, 500, 2500), 2**22, 2**13, 1000),
    "cpu": Sizes(2**10, 2**8, 10, (10, 40), 2**12, 2**8, 10),
}


HASH_GRID = settings(
    "hash-grid",
    levels=gpu_peers.LEVELS,
    features=peer.FEATURES,
    finest_features=peer.FEATURES,
    table_size=peer.TABLE_SIZE,
    growth=gpu_peers.GROWTH,
    finest_resolution=gpu_peers.FINEST,
    interpolation="linear",
    hidden_layers=gpu_peers.HIDDEN_LAYERS,
    width=gpu_peers.WIDTH,
)
SIREN = settings("siren", hidden_layers=1 + gpu_peers.SIREN_LAYERS, width=gpu_peers.SIREN_WIDTH)


def _compare_training(bench: Bench, title: str, options: list[str], batch: int, runners: list[Runner]) -> None:
    steps = SIZES[bench.device].timed_steps
    fits = [bench.fit(bench.inputs[0], *options, "--batch", batch, "--steps", steps) for _ in range(3)]
    ours = statistics.median(fit.train_seconds for fit in fits)
    columns = ("Parameters", "Million samples a second", "PSNR, dB")
    bench.report.table(f"{title}: {steps} steps of {batch:,} on {bench.inputs[0].stem}", "", *columns)
    quality = psnr(fits[-1].pixels, pictures.read(bench.inputs[0]))
    bench.report.row("Ours", fits[-1].parameters, steps * batch / ours / 1e6, quality)
    for runner in runners:
        theirs = statistics.median(runner.train(steps) for _ in range(3))
        bench.report.row(runner.peer.name, runner.parameters(), steps * batch / theirs / 1e6, runner.psnr())
        target = f"{title}: times the training rate of {runner.peer.name}"
        bench.report.at_least(target, [theirs / ours], runner.peer.target)


def _compare_queries(bench: Bench, runners: list[Runner]) -> None:
    ours = bench.query_figures()["engine_scattered_rate"]
    bench.report.table("Hash grid: millions of scattered points a second", "", "Host to host", "Kept on the device")
    bench.report.row("Ours", ours / 1e6, "")
    for runner in runners:
        with_copies, on_device = runner.query_rates(SIZES[bench.device].query_points)
        bench.report.row(runner.peer.name, with_copies / 1e6, on_device / 1e6)
        target = f"Hash grid: times the query rate of {runner.peer.name}, host to host"
        bench.report.at_least(target, [ours / with_copies], runner.peer.target)


def _race(bench: Bench, runners: list[Runner]) -> None:
    """Gives `auto` the peer's size, and its target's share of the peer's best time."""
    path, size = bench.inputs[0], runners[0].parameters()
    speed_up = max(runner.peer.target for runner in runners)
    columns = ("Peer's steps", "Peer, ms", "Peer, dB", "`auto`, ms", "`auto`, dB")
    bench.report.table(f"Time to a PSNR on {path.stem}, with at most {size:,} parameters", *columns)
    gains, speed_ups = [], []
    for steps in SIZES[bench.device].race_steps:
        seconds, theirs = min((runner.train(steps), runner.psnr()) for runner in runners)
        # A little less, since a fit ends only after a whole step.
        fitted = bench.fit(path, "--time", f"{0.9 * seconds / speed_up:.6f}s", "--max-parameters", size)
        ours = psnr(fitted.pixels, pictures.read(path))
        bench.report.row(steps, seconds * 1e3, theirs, fitted.train_seconds * 1e3, ours)
        gains.append(ours - theirs)
        speed_ups.append(seconds / fitted.train_seconds)
    bench.report.at_least("`auto` at equal size: dB over the peer", gains, 0)
    bench.report.at_least("`auto` at equal size: the peer's time over ours", speed_ups, speed_up)


def gpu_latency(bench: Bench) -> None:
    bench.report.table("`inr fit --target-psnr 40` on a warm worker", "Picture", "In all, ms", "Training, ms", "dB")
    bench.fit(bench.inputs[0], "--target-psnr", 40)
    times, scores = [], []
    for path in bench.inputs:
        fits = [bench.fit(path, "--target-psnr", 40) for _ in range(3)]
        median = sorted(fits, key=lambda fit: fit.wall_seconds)[1]
        times.append(median.wall_seconds)
        scores.append(psnr(median.pixels, pictures.read(path)))
        bench.report.row(path.stem, median.wall_seconds * 1e3, median.train_seconds * 1e3, scores[-1])
    bench.report.below("seconds from submission to 40 dB", times, 0.25)
    bench.report.at_least("dB of those fits", scores, 40)


def gpu_siren(bench: Bench) -> None:
    sizes, path = SIZES[bench.device], bench.inputs[0]
    pixels = pictures.read(path)
    runner = Runner(gpu_peers.siren_peer(bench.device), pixels, sizes.siren_batch, bench.device)
    _compare_training(bench, "SIREN", SIREN, sizes.siren_batch, [runner])

    options = (*SIREN, "--batch", sizes.precision_batch, "--steps", sizes.precision_steps)
    ours = psnr(bench.fit(path, *options).pixels, pixels)
    with Server("--device", "cpu") as server:
        on_cpu = Bench(server, "cpu", bench.inputs, bench.out, bench.report)
        exact = psnr(on_cpu.fit(path, *options, "--set=arithmetic=single").pixels, pixels)
    title = f"SIREN: PSNR in dB after {sizes.precision_steps} steps of {sizes.precision_batch:,}"
    bench.report.table(title, f"On {bench.device}", "In float32, on the CPU")
    bench.report.row(ours, exact)
    bench.report.at_least("SIREN: dB over float32 at equal steps", [ours - exact], -0.2)


def gpu_hash_grid(bench: Bench) -> None:
    batch, pixels = SIZES[bench.device].grid_batch, pictures.read(bench.inputs[0])
    runners = [Runner(each, pixels, batch, bench.device) for each in gpu_peers.hash_grid_peers(bench.device)]
    _compare_training(bench, "Hash grid", HASH_GRID, batch, runners)
    _compare_queries(bench, runners)
    _race(bench, runners)


def check_kernels(bench: Bench) -> None:
    """The figures are our kernels' only if the server's start-up check replaced none of them."""
    replaced = re.findall(r"^inr_kernel_fallbacks\{(.*)\} 1$", bench.server.http_get("/metrics"), re.MULTILINE)
    bench.report.below(" ".join(["kernels replaced by LibTorch", *replaced]), [len(replaced)], 1)


GPU_SECTIONS = {section.__name__: section for section in (gpu_latency, gpu_siren, gpu_hash_grid)}


def _compile_peer(part: str, path: Path) -> None:
    sizes, pixels = SIZES["cuda"], pictures.read(path)
    if part == "siren":
        Runner(gpu_peers.siren_peer("cuda"), pixels, sizes.siren_batch, "cuda").train(1)
        return
    for each in gpu_peers.hash_grid_peers("cuda"):
        runner = Runner(each, pixels, sizes.grid_batch, "cuda")
        if part == "queries":
            runner.query_rates(sizes.query_points)
        else:
            runner.train(1)


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    processes = [
        spawn.Process(target=_compile_peer, args=(part, Path(sys.argv[1]))) for part in ("siren", "grid", "queries")
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
