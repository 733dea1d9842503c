"""The dense architectures on the CPU, beside the same networks in PyTorch."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from tests.bench import matrix_rate, pictures
from tests.bench.dense_peer import DensePeer
from tests.bench.pictures import psnr
from tests.bench.sections import MODEL, Bench, settings
from tests.support.torch_networks import Json


@dataclass(frozen=True)
class Variant:
    architecture: str
    # The peer's, for the network of our `fast` preset. `--only dense_peer_settings` tries others.
    learning_rate: float
    options: tuple[str, ...] = ()


# BANF is left out: its work is in its grids.
VARIANTS = {
    "relu": Variant("relu", 1e-2),
    "relu-pe": Variant("relu-pe", 5e-3),
    "fourier": Variant("fourier", 4e-3),
    "siren": Variant("siren", 1.4e-4),
    "finer": Variant("finer", 1.2e-4),
    "gauss": Variant("gauss", 1.3e-3),
    "wire": Variant("wire", 9e-4),
    "mfn, Fourier": Variant("mfn", 3.5e-3, ("--set=filter=fourier",)),
    "mfn, Gabor": Variant("mfn", 3.5e-3, ("--set=filter=gabor",)),
    "bacon": Variant("bacon", 7e-3),
    "incode": Variant("incode", 1.4e-4),
    "tuner": Variant("tuner", 2.8e-4),
    "smn": Variant("smn", 1e-2),
}
ARCHITECTURES = list(dict.fromkeys(variant.architecture for variant in VARIANTS.values()))

# The rates are measured on a crop of this side, whose pixels are one batch of the authors'.
SIDE = 256
AUTHORS_BATCH_SIZE = SIDE**2
BATCH_SIZES = (8192, 32768)
TRIAL_SECONDS = 0.6
PEER_SECONDS = 40
OUR_SECONDS = 20


@dataclass
class Rate:
    """Of training or of queries, in samples per second."""

    ours: float
    theirs: float
    flops: float  # Per sample.


def _variants(bench: Bench) -> dict[str, Variant]:
    return {label: v for label, v in VARIANTS.items() if v.architecture in (bench.architectures or ARCHITECTURES)}


def _model(bench: Bench) -> Json:
    model: Json = bench.server.json("models", "get", MODEL)
    return model


def _training_rate(bench: Bench, variant: Variant, batch_size: int, arithmetic: str) -> float:
    flags = [*settings(variant.architecture, optimizer="adam", arithmetic=arithmetic), *variant.options]
    if variant.architecture == "incode":
        flags.append("--set=train_extractor=false")
    flags += ["--preset=paper", f"--batch={batch_size}", f"--time={TRIAL_SECONDS}s"]
    job = bench.server.json("fit", bench.out / "crop.png", "--name", MODEL, "--replace", *flags)
    return int(job["steps"]) * batch_size / float(job["trainSeconds"])


def _query_rate(bench: Bench, count: int) -> float:
    """Of scattered points through `inr query`, without the time that the command takes for one point."""

    def seconds(count: int) -> float:
        np.save(bench.out / "points.npy", np.random.default_rng(0).random((count, 2), np.float32))
        flags = ("--points", bench.out / "points.npy", "-o", bench.out / "values.npy")
        times = []
        for _ in range(2):
            start = time.perf_counter()
            bench.server.run("query", MODEL, *flags)
            times.append(time.perf_counter() - start)
        return min(times)

    return count / (seconds(count) - seconds(1))


def _report_shares(bench: Bench, name: str, rates: dict[str, list[Rate]], best: tuple[float, str]) -> None:
    reached = [(max(r.ours, r.theirs) * r.flops, f"the {label} network") for label in rates for r in rates[label]]
    peak, source = max(best, *reached)
    title = f"Per cent of the best {name} matrix-product rate: {peak / 1e9:.0f} GFLOP/s, by {source}"
    bench.report.table(title, "Architecture", "Training", "PyTorch", "Queries", "PyTorch")
    for label, pair in rates.items():
        bench.report.row(label, *(round(100 * rate * r.flops / peak) for r in pair for rate in (r.ours, r.theirs)))
    for kind, column in zip(("training", "queries"), zip(*rates.values(), strict=True), strict=True):
        bench.report.at_least(f"share of the best {name} rate, {kind}", [r.ours * r.flops / peak for r in column], 0.85)
        bench.report.at_least(f"times PyTorch's best {name} rate, {kind}", [r.ours / r.theirs for r in column], 1)


def dense_rates(bench: Bench) -> None:
    """The networks of the `paper` preset. INCODE's is its composer."""
    pixels = pictures.read(bench.inputs[0])[:SIDE, :SIDE].copy()
    pictures.write(pixels, bench.out / "crop.png")
    precisions = {"single": torch.float32} | ({"half": torch.bfloat16} if matrix_rate.has_bfloat16() else {})
    for arithmetic, dtype in precisions.items():
        name, best = str(dtype).removeprefix("torch."), matrix_rate.best_rate(dtype)
        columns = ("Training", "PyTorch", "Queries", "PyTorch")
        bench.report.table(f"Thousands of samples a second in {name}, at the best batch size", "Architecture", *columns)
        rates = {}
        for label, variant in _variants(bench).items():
            training = max(_training_rate(bench, variant, size, arithmetic) for size in BATCH_SIZES)
            ours = (training, _query_rate(bench, round(2 * training * TRIAL_SECONDS)))
            peer = DensePeer(_model(bench), pixels, half=arithmetic == "half")
            rates[label] = [Rate(*figures) for figures in zip(ours, peer.best_rates(), peer.flops(), strict=True)]
            bench.report.row(label, *(round(rate / 1e3) for r in rates[label] for rate in (r.ours, r.theirs)))
        _report_shares(bench, name, rates, max(best, matrix_rate.best_rate(dtype)))

    title = f"Thousands of samples a second in training, at the authors' batch of {AUTHORS_BATCH_SIZE:,}"
    bench.report.table(title, "Architecture", "Ours, `arithmetic=auto`", "Eager PyTorch, float32", "Ratio")
    ratios = []
    for label, variant in _variants(bench).items():
        training = _training_rate(bench, variant, AUTHORS_BATCH_SIZE, "auto")
        theirs = DensePeer(_model(bench), pixels, half=False).eager_training_rate(AUTHORS_BATCH_SIZE)
        ratios.append(training / theirs)
        bench.report.row(label, round(training / 1e3), round(theirs / 1e3), ratios[-1])
    bench.report.at_least("times PyTorch's rate at the authors' batch size", ratios, 3)


def _fit_fast(bench: Bench, variant: Variant, *budget: str) -> float:
    fitted = bench.fit(bench.inputs[0], "--arch", variant.architecture, *variant.options, *budget)
    return psnr(fitted.pixels, pictures.read(bench.inputs[0]))


def _fit_peer(bench: Bench, learning_rate: float) -> float:
    """With the network of our latest fit."""
    peer = DensePeer(_model(bench), pictures.read(bench.inputs[0]), matrix_rate.has_bfloat16())
    return peer.fit(PEER_SECONDS, learning_rate)


def dense_quality(bench: Bench) -> None:
    columns = (f"`fast`, {OUR_SECONDS} s", f"Tuned PyTorch, {PEER_SECONDS} s")
    bench.report.table(f"PSNR in dB on the training pixels of {bench.inputs[0].stem}", "Architecture", *columns)
    leads = []
    for label, variant in _variants(bench).items():
        ours = _fit_fast(bench, variant, f"--time={OUR_SECONDS}s")
        theirs = _fit_peer(bench, variant.learning_rate)
        leads.append(ours - theirs)
        bench.report.row(label, ours, theirs)
    bench.report.at_least("dB of `fast` over tuned PyTorch in half its time", leads, 0)


def dense_peer_settings(bench: Bench) -> None:
    """Tries learning rates around those in the table."""
    factors = (0.4, 1, 2.5)
    columns = (f"{factor} times that" for factor in factors)
    bench.report.table(f"The peer's PSNR in dB after {PEER_SECONDS} s", "Architecture", "Rate", *columns)
    for label, variant in _variants(bench).items():
        _fit_fast(bench, variant, f"--time={OUR_SECONDS}s", "--steps=1")
        rate = variant.learning_rate
        bench.report.row(label, f"{rate:g}", *(_fit_peer(bench, factor * rate) for factor in factors))


DENSE_SECTIONS = {section.__name__: section for section in (dense_rates, dense_quality, dense_peer_settings)}
