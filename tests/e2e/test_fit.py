"""fit, upscale, architectures, and the commands on jobs."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.e2e.helpers import ENDLESS, STEPS, endless_job, is_training, psnr, refusal, render, submit, watch_until
from tests.support.server import BIN_DIR


def test_fit_prints_the_name_of_a_model_that_reproduces_the_picture(server, photo, pixels):
    name = server.run("fit", photo, "--steps", STEPS).stdout.removesuffix("\n")
    measured = psnr(render(server, name).clip(0, 1), pixels)
    assert measured > 30
    assert server.json("models", "get", name)["scores"][0]["psnr"] == pytest.approx(measured, abs=1)


def test_every_option_reaches_the_job(server, photo):
    flags = "--name options --task image --arch siren --set width=24 --set hidden_layers=2 --steps 7 --time 1m30s"
    flags += " --target-psnr 90 --max-parameters 5000 --batch 256 --seed 11 --expire 1h --label a=b=c --label d="
    job = server.json("fit", *flags.split(), photo)
    assert (job["state"], job["model"], job["steps"]) == ("SUCCEEDED", "options", "7")
    assert job["trainSeconds"] > 0
    assert job["labels"] == {"a": "b=c", "d": ""}
    assert job["expireTime"] > job["endTime"]
    expected = {"task": "image", "architecture": "siren", "steps": "7", "time": "90s", "targetPsnr": 90}
    expected |= {"maxParameters": "5000", "batchSize": "256", "seed": "11"}
    assert {name: job["options"][name] for name in expected} == expected
    assert int(server.json("models", "get", "options")["parameterCount"]) == (2 + 1) * 24 + 25 * 24 + 25 * 3
    assert "width=24" in server.run("models", "get", "options").stdout


def test_every_listed_architecture_learns(server, photo, pixels):
    architectures = {entry["name"]: entry for entry in server.json("architectures")["architectures"]}
    assert {"auto", "hash-grid", "siren"} <= set(architectures)
    listing = server.run("architectures").stdout
    assert len(listing.splitlines()) <= len(architectures) + 3
    for name, entry in architectures.items():
        assert f"\n{name} " in listing
        if not entry["options"]:
            continue
        job = server.json("fit", photo, "--arch", name, "--steps", STEPS, "--max-parameters", 4000)
        assert psnr(render(server, job["model"]), pixels) > 22, name


def test_one_architecture_is_shown_with_its_options(server):
    siren = server.json("architectures", "siren")
    assert siren in server.json("architectures")["architectures"]
    lines = server.run("architectures", "siren").stdout.splitlines()
    omega = next(option for option in siren["options"] if option["name"] == "first_omega")
    assert ["first_omega", omega["defaultValue"], omega["paperValue"] or "-"] in [line.split()[:3] for line in lines]


def test_an_architecture_for_scenes_is_shown_with_their_options(server):
    assert ["nerf", "scenes"] in [line.split()[:2] for line in server.run("architectures").stdout.splitlines()]
    shown = server.run("architectures", "nerf").stdout
    assert "For a scene" in shown
    assert "\nsampler " in shown
    assert "768x512" not in shown


def test_the_preset_and_the_encoding_reach_the_job(server, photo):
    flags = ["--arch", "siren", "--preset", "paper", "--encoding", "positional", "--set", "width=8", "--steps", 1]
    options = server.json("fit", photo, *flags)["options"]
    assert options["preset"] == "paper"
    assert "positional" in options["encoding"]


@pytest.mark.parametrize("budget", [("--time", "200ms"), ("--target-psnr", 20, "--steps", 5000)])
def test_other_budgets_end_a_fit(server, photo, budget):
    job = server.json("fit", photo, *budget)
    assert job["state"] == "SUCCEEDED"
    assert budget[0] == "--time" or (job["progress"]["psnr"] >= 20 and int(job["steps"]) < 5000)


@pytest.mark.parametrize("command", [("fit",), ("upscale", "-o", "enlarged.png")])
def test_a_fit_reports_its_score_and_a_missed_target(server, photo, command):
    def summary(target):
        lines = server.run(*command, photo, "--steps", STEPS, "--target-psnr", target).stderr.splitlines()
        return next(line for line in lines if line.startswith("Fitted in "))

    assert summary(20).endswith(" dB on the training samples")
    missed = summary(199.5)
    assert f" {STEPS} steps: " in missed
    assert missed.endswith(", short of the target of 199.5 dB")


def test_a_name_in_use_needs_replace(server, photo):
    server.run("fit", photo, "--name", "taken", "--steps", 1)
    assert "taken" in refusal(server, "fit", photo, "--name", "taken", "--steps", 2)
    assert server.json("models", "get", "taken")["steps"] == "1"
    server.run("fit", photo, "--name", "taken", "--replace", "--steps", 3)
    assert server.json("models", "get", "taken")["steps"] == "3"


def test_a_file_past_the_message_limit_leaves_no_signal(own_server):
    np.save("large.npy", np.random.default_rng(0).random((800, 700)))
    assert Path("large.npy").stat().st_size > 4 << 20
    job = own_server.json("fit", "large.npy", "--steps", 2)
    assert own_server.json("models", "get", job["model"])["domain"]["size"] == ["700", "800"]
    assert "nonesuch" in refusal(own_server, "fit", "large.npy", "--arch", "nonesuch")
    assert own_server.json("signals", "list")["signals"] == []


def test_upscale_equals_fit_and_render_and_stores_nothing(own_server, photo):
    def stored_files():
        return {path for path in own_server.data_dir.rglob("*") if path.is_file()}

    before = stored_files()
    header = own_server.json("upscale", photo, "--scale", 3, "-o", "upscaled.png", "--steps", STEPS)
    assert header == {"shape": ["96", "144", "3"], "format": "PNG"}
    for kind in ("jobs", "models", "signals"):
        assert own_server.json(kind, "list")[kind] == []
    assert stored_files() == before

    own_server.run("fit", photo, "--name", "kept", "--steps", STEPS)
    own_server.run("render", "kept", "--scale", 3, "-o", "rendered.png")
    np.testing.assert_array_equal(Image.open("upscaled.png"), Image.open("rendered.png"))


def test_a_detached_job_can_be_awaited_listed_and_deleted(server, photo):
    job_id = submit(server, photo, "--name", "detached", "--steps", 20)
    assert server.run("jobs", "wait", job_id).stdout == "detached\n"
    assert server.run("jobs", "watch", job_id).stdout.startswith("SUCCEEDED: step 20")
    assert "SUCCEEDED" in server.run("jobs", "get", job_id).stdout
    assert server.json("jobs", "list")["jobs"][0]["id"] == job_id
    assert job_id in server.run("jobs", "list", "--state", "succeeded").stdout
    assert job_id not in server.run("jobs", "list", "--state", "queued").stdout
    assert job_id in refusal(server, "jobs", "cancel", job_id)

    server.run("jobs", "delete", job_id)
    assert job_id in refusal(server, "jobs", "get", job_id)
    assert server.json("models", "get", "detached")["steps"] == "20"


def test_a_running_job_reports_progress_and_answers(server, photo, pixels):
    with endless_job(server, photo, "--name", "unfinished") as job:
        assert all(job["progress"][name] > 0 for name in ("loss", "psnr", "samplesPerSecond", "secondsLeft"))
        watch_until(server, job["id"], lambda job: job["progress"]["psnr"] > 20)
        assert psnr(render(server, "--job", job["id"]), pixels) > 18
        assert job["id"] in refusal(server, "jobs", "delete", job["id"])
    for command in ("wait", "watch"):
        assert refusal(server, "jobs", command, job["id"]) == f"inr: job {job['id']} was cancelled"
    assert "unfinished" in refusal(server, "models", "get", "unfinished")


def newest_job_in_training(server, fit):
    while not (jobs := server.json("jobs", "list")["jobs"]):
        assert fit.poll() is None
    return watch_until(server, jobs[0]["id"], is_training)


def test_interrupting_fit_cancels_the_job(own_server, photo):
    with own_server.spawn("fit", photo, *ENDLESS, "--json") as fit:
        job = newest_job_in_training(own_server, fit)
        fit.send_signal(signal.SIGINT)
        stdout, stderr = fit.communicate()
    assert fit.returncode == 130
    assert stderr.splitlines()[-1] == f"inr: job {job['id']} was cancelled"
    assert json.loads(stdout)["state"] == own_server.json("jobs", "get", job["id"])["state"] == "CANCELLED"


def test_interrupting_a_watch_leaves_the_job(server, photo):
    with endless_job(server, photo) as job, server.spawn("jobs", "watch", job["id"]) as watch:
        assert watch.stdout.readline().startswith("RUNNING")
        watch.send_signal(signal.SIGINT)
        assert watch.communicate()[1] == "inr: interrupted\n"
        assert server.json("jobs", "get", job["id"])["state"] == "RUNNING"


def test_a_terminal_shows_a_bar_and_an_interrupted_upscale_leaves_no_file(server, photo):
    screen, terminal = pty.openpty()
    command = [BIN_DIR / "inr", "--server", server.address, "upscale", photo, "-o", "out.png", *map(str, ENDLESS)]
    with subprocess.Popen(command, stderr=terminal) as upscale:
        os.close(terminal)
        shown = b""
        while b"samples/s" not in shown:
            shown += os.read(screen, 1024)
        upscale.send_signal(signal.SIGINT)
    os.close(screen)
    assert b"\r[>" in shown
    assert b"\n" not in shown
    assert upscale.returncode == 130
    assert not list(Path().iterdir())
