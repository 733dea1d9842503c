"""Evaluates exported models as docs/model-file.md says, with the safetensors library and NumPy."""

import json

import numpy as np
import pytest
from safetensors import safe_open


def table(tensors, name, shape):
    stored = tensors[name]
    values = np.zeros(shape[0] * shape[1])
    kept = slice(None)
    if f"{name}.mask" in tensors:
        kept = np.flatnonzero(np.unpackbits(tensors[f"{name}.mask"].view(np.uint8), bitorder="little"))
    values[kept] = stored.ravel()
    values = values.reshape(shape)
    return values * abs(values) * tensors[f"{name}.scale"] if stored.dtype == np.int8 else values


def taps(coordinate, resolution, interpolation):
    position = coordinate * resolution - 0.5
    for offset in range(-1, 3):
        index = np.floor(position).astype(int) + offset
        t, gamma = abs(position - index), (interpolation == "O_MOMS") / 42
        cubic = np.where(t < 1, 2 / 3 - t**2 + t**3 / 2 + gamma * (3 * t - 2), (2 - t) ** 3 / 6 + gamma * (2 - t))
        yield index.clip(0, resolution - 1), (1 - t).clip(0) if interpolation == "LINEAR" else cubic


def murmur(x):
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return (x ^ x >> 16).astype(np.int64)


def level_features(tensors, grid, level, size, points):
    longest = grid["finestResolution"] / grid["growth"] ** level
    width, height = np.floor(longest * size / size.max() + 0.5).clip(1).astype(int)
    row = max(width, 2 if grid["interpolation"] == "LINEAR" else 4)
    hashed_entries = max(int(grid["tableSize"]), 2 * row)
    hashed = int(grid["tableSize"]) > 0 and row * height > hashed_entries
    shape = (hashed_entries if hashed else row * height, grid["features" if level else "finestFeatures"])
    values, features = table(tensors, f"grid.{level}", shape), 0
    for y, y_weight in taps(points[:, 1], height, grid["interpolation"]):
        key = y.astype(np.uint32) * np.uint32(2654435761)
        start = murmur(key) * (hashed_entries - row + 1) >> 32 if hashed else y * row
        for x, x_weight in taps(points[:, 0], width, grid["interpolation"]):
            features = features + values[start + x] * (x_weight * y_weight)[:, None]
    return features


def evaluate(model, tensors, points):
    domain, options = model["domain"], model["options"]
    size, points = np.array(domain["size"], int), points.clip(0, 1)
    x = (2 * points - 1) * size / size.max()
    if grid := options.get("encoding", {}).get("grid"):
        x = np.hstack([level_features(tensors, grid, level, size, points) for level in range(grid["levels"])])
    siren = options["network"].get("siren")
    hidden_layers = options["network"]["hiddenLayers"]
    for k in range(hidden_layers + 1):
        x = x @ tensors[f"layer.{k}.weight"].T + tensors[f"layer.{k}.bias"]
        if k < hidden_layers:
            x = np.sin(siren["omega" if k else "firstOmega"] * x) if siren else x.clip(0)
    low, high = domain.get("minValue", 0), domain["maxValue"]
    return ((low + high) / 2 + (high - low) * x).clip(0, 1)


@pytest.mark.parametrize(
    "options", [["--arch", "auto"], ["--arch", "hash-grid"], ["--arch", "siren"], ["--set", "interpolation=linear"]]
)
def test_the_documented_format_gives_the_servers_answers(server, photo, options):
    name = server.json("fit", photo, "--steps", 40, "--max-parameters", 2500, *options)["model"]
    server.run("models", "export", name, "-o", "model.safetensors")
    points = np.random.default_rng(0).uniform(-0.05, 1.05, (2000, 2)).astype(np.float32)
    np.save("points.npy", points)
    server.run("query", name, "--points", "points.npy", "-o", "values.npy")

    with safe_open("model.safetensors", "np") as file:
        model, tensors = json.loads(file.metadata()["inr.model"]), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    assert int(model["parameterCount"]) == sum(tensor.size for tensor in tensors.values()) <= 2500
    np.testing.assert_allclose(np.load("values.npy"), evaluate(model, tensors, points.astype(float)), atol=2e-5)
