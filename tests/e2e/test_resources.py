"""The commands on signals and models, and the server's own endpoints."""

import base64
import hashlib
import json
import re
import subprocess
from pathlib import Path

import numpy as np

from tests.e2e.helpers import STEPS, psnr, refusal, render


def grpcurl(server, method, request, *flags):
    command = ["grpcurl", *flags, "-plaintext", "-d", "@", server.address, method]
    return json.loads(subprocess.check_output(command, input=json.dumps(request), text=True))


def test_an_exported_model_gives_the_same_answers_on_another_server(server, own_server, model):
    header = server.json("models", "export", model, "-o", "model.safetensors")
    assert header["sha256"] == hashlib.sha256(Path("model.safetensors").read_bytes()).hexdigest()
    assert own_server.run("models", "import", "model.safetensors", "--name", "copy").stdout == "copy\n"
    np.testing.assert_array_equal(render(own_server, "copy", "--scale", 1.5), render(server, model, "--scale", 1.5))

    assert "copy" in refusal(own_server, "models", "import", "model.safetensors", "--name", "copy")
    own_server.run("models", "import", "model.safetensors", "--name", "copy", "--replace", "--label", "a=b")
    (listed,) = own_server.json("models", "list")["models"]
    assert (listed["labels"], listed["sizeBytes"]) == ({"a": "b"}, header["sizeBytes"])
    assert re.search(r"^copy +48x32 3xuint8", own_server.run("models", "list").stdout, re.MULTILINE)

    own_server.run("models", "delete", "copy")
    assert "copy" in refusal(own_server, "render", "copy", "-o", "gone.png")


def test_a_model_outlives_its_signal_and_a_restart(own_server, photo, pixels):
    signal_id = own_server.run("signals", "upload", photo, "--label", "kind=photo").stdout.strip()
    signal = own_server.json("signals", "get", signal_id)
    assert signal["sha256"] == hashlib.sha256(photo.read_bytes()).hexdigest()
    assert (signal["format"], signal["domain"]["size"], signal["labels"]) == ("png", ["48", "32"], {"kind": "photo"})
    assert own_server.json("signals", "list")["signals"] == [signal]
    assert signal_id in own_server.run("signals", "list").stdout
    assert "kind=photo" in own_server.run("signals", "get", signal_id).stdout

    request = {"signal_id": signal_id, "model": "orphan", "options": {"steps": STEPS}}
    job = grpcurl(own_server, "inr.v1.JobService/CreateJob", request)["job"]
    own_server.run("signals", "delete", signal_id)
    assert signal_id in refusal(own_server, "signals", "get", signal_id)
    own_server.run("jobs", "wait", job["id"])
    assert own_server.stop() == 0
    own_server.start()
    assert psnr(render(own_server, "orphan"), pixels) > 30


def test_one_grpcurl_call_submits_a_job_and_is_safe_to_repeat(server, photo):
    request = {"signal_data": base64.b64encode(photo.read_bytes()).decode(), "options": {"steps": 5}, "request_id": "r"}
    first, second = (grpcurl(server, "inr.v1.JobService/CreateJob", request)["job"]["id"] for _ in range(2))
    assert first == second
    assert server.json("jobs", "wait", first)["steps"] == "5"


def test_health_is_served_over_grpc_and_http(server):
    for request in ({}, {"service": "inr.v1.JobService"}):
        assert grpcurl(server, "grpc.health.v1.Health/Check", request) == {"status": "SERVING"}
    assert server.http_get("/healthz") == "ok\n"


def test_metrics_count_what_happened(own_server, photo):
    own_server.run("fit", photo, "--name", "counted", "--steps", 10, "--batch", 512)
    for _ in range(2):
        render(own_server, "counted")
    refusal(own_server, "models", "get", "missing")
    lines = [line.rsplit(" ", 1) for line in own_server.http_get("/metrics").splitlines() if not line.startswith("#")]

    def total(*words):
        matches = [float(value) for series, value in lines if all(word.lower() in series.lower() for word in words)]
        assert matches, words
        return sum(matches)

    assert all(series.startswith("inr_") for series, _ in lines)
    assert total("inr_requests_total", "GetModel", "NOT_FOUND") == 1
    assert total("inr_request_duration_seconds_count", "CreateJob") == 1
    assert total("inr_jobs", "succeeded") == total("inr_queue_wait_seconds_count") == 1
    assert total("inr_queue_depth") == 0
    assert total("inr_training_samples_total") == 10 * 512
    assert total("inr_model_cache_hits_total") >= 1
    assert total("inr_model_cache_models") == 1
