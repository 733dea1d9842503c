"""What a fit reads besides its signal: a reference, a model to start from, and pretrained weights."""

import signal

import numpy as np
from PIL import Image

from tests.e2e.helpers import ENDLESS, STEPS, psnr, refusal, render, save_weights, stored, submit


def test_a_continued_fit_outlives_its_inputs_and_a_crash(own_server, photo, pixels):
    server = own_server
    first = server.json("fit", photo, "--name", "start", "--steps", STEPS)["id"]
    Image.open(photo).resize((96, 64)).save("truth.png")
    blocker = submit(server, photo, *ENDLESS)
    job_id = submit(server, photo, "--from", "start", "--reference", "truth.png", "--steps", 1, "--name", "continued")
    server.run("models", "delete", "start")
    assert server.json("signals", "list")["signals"] == []
    server.stop(signal.SIGKILL)
    server.start()
    server.run("jobs", "cancel", blocker)

    assert "reference" in server.run("jobs", "wait", job_id).stderr
    assert psnr(render(server, "continued"), pixels) > 25
    for job in (first, blocker, job_id):
        server.run("jobs", "delete", job)
    server.run("models", "delete", "continued")
    assert stored(server) == []


def test_a_model_can_be_continued_in_place(server, photo):
    first = server.json("fit", photo, "--name", "in-place", "--arch", "siren", "--set", "width=32", "--steps", STEPS)
    assert "in-place" in refusal(server, "fit", photo, "--from", "in-place", "--name", "in-place")
    second = server.json("fit", photo, "--from", "in-place", "--name", "in-place", "--replace", "--steps", STEPS)
    assert second["options"]["network"] == first["options"]["network"]
    assert server.json("models", "get", "in-place")["jobId"] == second["id"]
    assert second["progress"]["psnr"] > first["progress"]["psnr"]


def test_weights_are_a_signal_without_a_domain(server):
    save_weights("weights", {"weight": np.ones((2, 3))})
    uploaded = server.json("signals", "upload", "weights")
    assert uploaded["format"] == "safetensors"
    assert "domain" not in uploaded
    assert "samples" not in server.run("signals", "get", uploaded["id"]).stdout
    server.run("signals", "delete", uploaded["id"])


def test_unsuitable_weights_fail_with_the_reason_and_do_not_linger(own_server, photo):
    save_weights("weights", {"conv1.weight": np.ones((2, 3))})
    assert "conv1.weight" in refusal(
        own_server, "fit", photo, "--arch", "incode", "--extractor", "weights", "--steps", 1
    )
    assert [record["state"] for record in stored(own_server)] == ["FAILED"]
