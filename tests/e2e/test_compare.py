"""inr compare."""

import csv
import re
import signal
import statistics
from pathlib import Path

import pytest
from PIL import Image

from tests.e2e.helpers import stored

SMALL = ("--set", "width=16", "-o", "report")


def read(name):
    with Path("report", name).open(newline="") as file:
        return list(csv.DictReader(file))


def page():
    """The page, once each file that it names has been found beside it."""
    html = Path("report/index.html").read_text()
    for target in re.findall(r'(?:src|href)="([^#"][^"]*)"', html):
        assert Path("report", target).is_file(), target
    return html


def test_a_folder_gives_tables_and_a_page_and_leaves_nothing(own_server, photo):
    Path("set").mkdir()
    Path("set/notes.txt").write_text("not a picture")
    Image.open(photo).save("set/=<script>.png")
    Image.open(photo).convert("L").save("set/grey, too.JPG")
    flags = (
        "--arch",
        "siren,hash-grid",
        "--seeds",
        2,
        "--seed",
        3,
        "--steps",
        30,
        "--hold-out",
        0.1,
        "--gradient-psnr",
    )
    result = own_server.run("compare", "set", *flags, *SMALL)
    assert stored(own_server) == []

    fits = read("fits.csv")
    assert {(fit["input"], fit["seed"]) for fit in fits} == {
        (name, seed) for name in ("'=<script>.png", "grey, too.JPG") for seed in "34"
    }
    for row, name in zip(read("summary.csv"), ("siren", "hash-grid"), strict=True):
        assert (row["architecture"], row["fits"], row["steps_mean"], row["reference_psnr_mean"]) == (
            name,
            "4",
            "30",
            "",
        )
        for key in ("training_psnr", "held_out_ssim", "held_out_gradient_psnr"):
            values = [float(fit[key]) for fit in fits if fit["architecture"] == name]
            assert float(row[f"{key}_mean"]) == pytest.approx(statistics.mean(values))
            assert float(row[f"{key}_sd"]) == pytest.approx(statistics.stdev(values))
        assert f"{float(row['training_psnr_mean']):.2f} ± {float(row['training_psnr_sd']):.2f}" in result.stdout

    html = page()
    assert "<script" not in html
    assert "=&lt;script&gt;.png" in html
    assert html.count("outside the band") == 4
    assert html.count("<polyline") == 3 * 2 * 4

    alone = own_server.json("fit", "set/grey, too.JPG", "--arch", "hash-grid", "--seed", 4, *flags[6:], *SMALL[:2])
    assert float(fits[-1]["training_psnr"]) == pytest.approx(alone["progress"]["psnr"])


def test_a_sweep_applies_where_it_can_and_its_models_can_be_kept(own_server, photo):
    Path("truths").mkdir()
    Image.open(photo).resize((96, 64)).save("truths/photo.tif")
    flags = ("--arch", "siren,hash-grid", "--sweep", "first_omega=5,20", "--reference", "truths", "--steps", 5)
    report = own_server.json("compare", photo, *flags, "--keep", "--label", "study=omega", *SMALL)
    assert [row["sweep"] for row in report["summary"]] == ["first_omega=5", "first_omega=20", ""]
    assert report["summary"][0]["training_psnr_sd"] is None
    assert {job["id"] for job in own_server.json("jobs", "list")["jobs"]} == {fit["job"] for fit in report["fits"]}
    model = own_server.json("models", "get", report["fits"][1]["model"])
    assert model["options"]["network"]["siren"]["firstOmega"] == 20
    assert model["labels"] == {"study": "omega"}
    assert "expireTime" not in model
    assert model["scores"][-1]["psnr"] == pytest.approx(report["fits"][1]["reference_psnr"])


def test_a_band_limited_model_has_figures_for_each_level(server, photo):
    report = server.json("compare", photo, "--arch", "bacon", "--steps", 5, "--keep", *SMALL)
    levels = server.json("models", "get", report["fits"][0]["model"])["levels"]
    assert re.findall(r"Level (\d)", page()) == [str(level) for level in range(len(levels))]


def test_a_bad_value_is_refused_before_any_fit_and_leaves_nothing(own_server, photo):
    result = own_server.run("compare", photo, "--arch", "siren", "--sweep", "steps=100000000,0", *SMALL, check=False)
    assert result.returncode == 1
    assert result.stderr.startswith("inr: photo.png, siren steps=0: ")
    assert stored(own_server) == []


def endless_job_of(server, compare):
    """Once the comparison's first fit has ended, its second."""
    while not compare.stderr.readline().startswith("[1/"):
        assert compare.poll() is None
    while not (jobs := [job for job in server.json("jobs", "list")["jobs"] if job["options"]["steps"] == "100000000"]):
        assert compare.poll() is None
    return jobs[0]["id"]


def test_a_failed_fit_loses_no_other(own_server, photo):
    with own_server.spawn("compare", photo, "--arch", "siren", "--sweep", "steps=2,100000000,3", *SMALL) as compare:
        own_server.run("jobs", "cancel", endless_job_of(own_server, compare))
        stdout, stderr = compare.communicate()
    failure = "photo.png, siren steps=100000000, seed 0: its job was cancelled"
    assert compare.returncode == 1
    assert stderr.splitlines()[-1] == f"inr: 1 of 3 fits failed, first {failure}"
    assert failure in stdout
    assert failure in page()
    assert [(row["fits"], row["failed"]) for row in read("summary.csv")] == [("1", "0"), ("0", "1"), ("1", "0")]
    assert stored(own_server) == []


def test_an_interrupt_reports_what_has_finished_and_leaves_nothing(own_server, photo):
    with own_server.spawn("compare", photo, "--arch", "siren", "--sweep", "steps=2,100000000,3", *SMALL) as compare:
        endless_job_of(own_server, compare)
        compare.send_signal(signal.SIGINT)
        stdout, _ = compare.communicate()
    assert compare.returncode == 130
    assert "Interrupted after 1 of 3 fits" in stdout
    assert [fit["steps"] for fit in read("fits.csv")] == ["2"]
    assert stored(own_server) == []
