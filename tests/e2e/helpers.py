import contextlib
import json
from pathlib import Path

import numpy as np

# Enough to fit a tiny picture well.
STEPS = 300
# A budget that no test waits for.
ENDLESS = ("--steps", 10**8)


def psnr(values, reference, peak=1.0):
    assert values.shape == reference.shape
    return 10 * np.log10(peak**2 / np.mean((values.astype(float) - reference) ** 2))


def render(server, *arguments):
    server.run("render", *arguments, "-o", "rendered.npy")
    return np.load("rendered.npy")


def query(server, points, *source):
    np.save("points.npy", points)
    server.run("query", *source, "--points", "points.npy", "-o", "values.npy")
    return np.load("values.npy")


def pixel_centres(width, height):
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    return np.stack([x, y], axis=-1).reshape(-1, 2)


def refusal(server, *arguments):
    """The one line with which the command fails."""
    result = server.run(*arguments, check=False)
    assert result.returncode > 0, result
    (line,) = result.stderr.splitlines()
    return line


def stored(server):
    """Everything that the server holds: its signals, jobs and models, and its files."""
    records = [record for kind in ("signals", "jobs", "models") for record in server.json(kind, "list")[kind]]
    return records + list((server.data_dir / "blobs").iterdir())


def save_weights(path, tensors):
    """Writes float32 arrays as a safetensors file."""
    header, data = {}, b""
    for name, array in tensors.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [len(data), len(data) + 4 * array.size]}
        data += array.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)


def submit(server, *arguments):
    return server.run("fit", *arguments, "--detach").stdout.strip()


def watch_until(server, job_id, condition):
    """The first report of the job that meets the condition."""
    with server.spawn("jobs", "watch", job_id, "--json") as watch:
        try:
            for line in watch.stdout:
                if condition(job := json.loads(line)):
                    return job
        finally:
            watch.kill()
        raise AssertionError(f"the watch ended first: {watch.stderr.read()}")


def is_training(job):
    return job["state"] == "RUNNING" and int(job["steps"]) > 0


@contextlib.contextmanager
def endless_job(server, *arguments):
    """A job that is training, and is cancelled at the end."""
    job_id = submit(server, *arguments, *ENDLESS)
    try:
        yield watch_until(server, job_id, is_training)
    finally:
        server.run("jobs", "cancel", job_id)
