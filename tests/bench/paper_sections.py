"""The papers' own comparisons through `inr compare`, at a size that a CPU can train. They have no targets.

A Kodak picture is reduced to a third of its sides and every width is halved, which leaves about as many parameters per
pixel as in INCODE's protocol. A batch is a quarter of the papers', so an epoch is three steps, as it is there.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.bench import pictures
from tests.bench.sections import Bench, settings
from tests.support.torch_networks import Json

COMMON = ("--preset=paper", "--batch=16384", "--set=arithmetic=auto")

# INCODE's baselines have no published rates. These are the ones that WIRE's authors advise.
INCODE_BASELINES = {
    "INCODE": settings("incode", width=128),
    "SIREN": settings("siren", width=128, learning_rate=1e-3),
    "WIRE": settings("wire", width=150, learning_rate=5e-3),
    "MFN": settings("mfn", width=128),
    "Gauss": settings("gauss", width=128, learning_rate=2e-3),
    "FFN": settings("fourier", width=128, hidden_layers=4, coordinates="stretched", learning_rate=1e-3),
    "ReLU+PE": settings("relu-pe", width=128),
}
TUNER_BASELINES = {
    "TUNER": settings("tuner", width=208),
    "TUNER, `bound_rule=stated`": settings("tuner", width=208, bound_rule="stated"),
    "SIREN": settings("siren", width=208, hidden_layers=2, learning_rate=5e-4),
    "FINER": settings("finer", width=208, hidden_layers=2),
    "FFM": settings(
        "fourier",
        width=208,
        frequencies=104,
        hidden_layers=1,
        sigma=85**0.5,
        coordinates="stretched",
        output="unit",
        learning_rate=5e-3,
    ),
    "BACON": settings("bacon", width=104),
    "BANF": settings("banf"),
}


def _reduced(bench: Bench) -> list[Path]:
    """The first two inputs."""
    paths = [bench.out / f"{path.stem}-third.png" for path in bench.inputs[:2]]
    for original, path in zip(bench.inputs, paths, strict=False):
        pictures.write(pictures.reduce(pictures.read(original), 3)[1], path)
    return paths


def _compare(bench: Bench, inputs: Sequence[Path], *flags: str) -> list[Json]:
    rows: list[Json] = bench.server.json("compare", *inputs, *COMMON, *flags, "-o", bench.out / "papers")["summary"]
    return rows


def _table(bench: Bench, title: str, rows: Mapping[str, list[str]], columns: Mapping[str, str], *flags: str) -> None:
    inputs = _reduced(bench)
    bench.report.table(f"{title}: means over {len(inputs)} pictures", "Method", "Parameters", *columns)
    for label, own in rows.items():
        (row,) = _compare(bench, inputs, *own, *flags)
        bench.report.row(label, round(row["parameters_mean"]), *(row[f"{name}_mean"] for name in columns.values()))


def paper_incode(bench: Bench) -> None:
    flags = ("--steps=1503", "--set=decay=0.1")
    _table(bench, "INCODE and its baselines", INCODE_BASELINES, {"Training PSNR": "training_psnr"}, *flags)
    bench.report.table("Depth and width: training PSNR on one picture", "Network", "INCODE", "SIREN")
    for layers, width in ((2, 128), (4, 128), (6, 128), (4, 64), (4, 160)):
        own = settings("incode,siren", hidden_layers=layers, width=width, thumbnail=32, learning_rate=9e-4)
        rows = _compare(bench, _reduced(bench)[:1], *own, *flags)
        bench.report.row(f"{layers} x {width}", *(row["training_psnr_mean"] for row in rows))


def paper_tuner(bench: Bench) -> None:
    columns = {
        "Training PSNR": "training_psnr",
        "Training gradient": "training_gradient_psnr",
        "Held-out PSNR": "held_out_psnr",
        "Held-out gradient": "held_out_gradient_psnr",
    }
    flags = ("--steps=3000", "--hold-out=0.05", "--gradient-psnr")
    _table(bench, "TUNER and its baselines", TUNER_BASELINES, columns, *flags)


def paper_smn(bench: Bench) -> None:
    rows = {f"SMN, `self_mask={on}`": settings("smn", width=128, self_mask=on) for on in ("true", "false")}
    _table(bench, "SMN's self-mask", rows, {"PSNR on the pixels": "training_psnr"}, "--steps=2500")


PAPER_SECTIONS = {section.__name__: section for section in (paper_incode, paper_tuner, paper_smn)}
