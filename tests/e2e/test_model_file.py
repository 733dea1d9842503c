"""Evaluates exported models as docs/model-file.md says, with the safetensors library, NumPy and PyTorch."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open

from tests.e2e.helpers import query
from tests.support.torch_fields import Field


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


def evaluate_grid(model, tensors, points):
    domain, options = model["domain"], model["options"]
    size, points = np.array(domain["size"], int), points.clip(0, 1)
    grid = options["encoding"]["grid"]
    x = np.hstack([level_features(tensors, grid, level, size, points) for level in range(grid["levels"])])
    hidden_layers = options["network"]["hiddenLayers"]
    for k in range(hidden_layers + 1):
        x = x @ tensors[f"layer.{k}.weight"].T + tensors[f"layer.{k}.bias"]
        if k < hidden_layers:
            x = x.clip(0)
    low, high = domain.get("minValue", 0), domain["maxValue"]
    return ((low + high) / 2 + (high - low) * x).clip(0, 1)


def fit_and_export(server, *arguments):
    """The model's name, description and tensors."""
    name = server.json("fit", *arguments)["model"]
    server.run("models", "export", name, "-o", "model.safetensors")
    with safe_open("model.safetensors", "np") as file:
        model, tensors = json.loads(file.metadata()["inr.model"]), {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    assert int(model["parameterCount"]) == sum(tensor.size for tensor in tensors.values())
    return name, model, tensors


POINTS = np.random.default_rng(0).uniform(-0.05, 1.05, (2000, 2)).astype(np.float32)


@pytest.mark.parametrize("options", [["--arch", "auto"], ["--arch", "hash-grid"], ["--set", "interpolation=linear"]])
def test_the_documented_format_gives_the_servers_answers(server, photo, options):
    name, model, tensors = fit_and_export(server, photo, "--steps", 40, "--max-parameters", 2500, *options)
    assert int(model["parameterCount"]) <= 2500
    np.testing.assert_allclose(
        query(server, POINTS, name), evaluate_grid(model, tensors, POINTS.astype(float)), atol=2e-5
    )


@pytest.fixture(scope="module")
def floats(tmp_path_factory, pixels):
    """A picture whose answers are not clamped, with a range other than 0 to 1."""
    path = tmp_path_factory.mktemp("pictures") / "floats.npy"
    np.save(path, (1.5 * pixels - 0.25).astype(np.float32))
    return path


def check_against_pytorch(server, picture, architecture, *flags):
    arguments = ("--arch", architecture, "--steps", 9, "--batch", 256, "--set=arithmetic=single", *flags)
    name, model, tensors = fit_and_export(server, picture, *arguments)
    field = Field(model).double()
    stored = field.stored()
    assert {key: tuple(tensor.shape) for key, tensor in stored.items()} == {key: t.shape for key, t in tensors.items()}
    for key, tensor in stored.items():
        tensor.data.copy_(torch.from_numpy(tensors[key]))

    # The server approximates BANF's sinc by a spline, which does not wrap around the edges.
    approximate = model["options"]["network"].get("banf", {}).get("kernel") == "SINC"
    asked = 0.15 + 0.7 * POINTS if approximate else POINTS
    points = torch.from_numpy(asked).double().clamp(0, 1)
    for level in range(len(model.get("levels", []))) or [None]:
        field.network.level = -1 if level is None else level
        with torch.no_grad():
            expected = field(points).numpy()
            # Some published networks are so steep that the rounding of a float32 coordinate shows in their values.
            rounding = abs(field(points * (1 - 2**-23)).numpy() - expected).max()
        tolerance = 1e-5 + 8 * rounding
        assert expected.std(0).min() > 20 * tolerance
        if approximate:
            tolerance += 0.02 * abs(expected - expected.mean(0)).max()
        answers = query(server, asked, name, *([] if level is None else ["--level", level]))
        np.testing.assert_allclose(answers, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize(
    "architecture",
    ["relu", "relu-pe", "fourier", "siren", "finer", "gauss", "wire", "mfn", "bacon", "banf", "incode", "tuner", "smn"],
)
def test_each_architecture_answers_as_its_equations_do_in_pytorch(server, floats, architecture, preset):
    check_against_pytorch(server, floats, architecture, "--preset", preset, "--set=width=24")


@pytest.mark.parametrize(
    "case",
    [
        "relu activation=swish coordinates=positive output=signed",
        "relu-pe with_coordinates=false",
        "mfn filter=fourier",
        "mfn filter=gabor",
        "bacon detail_levels=1",
        "banf kernel=tent hidden_layers=1",
        "banf kernel=sinc hidden_layers=1",
        "tuner bounds=learned",
        "tuner bounds=learned hidden_layers=3",
        "tuner bounds=fixed hidden_layers=3",
        "smn self_mask=false mask=sine",
        "smn modulation=sum sines=2",
        "smn hidden_layers=4",
    ],
)
def test_each_variant_answers_as_its_equations_do_in_pytorch(server, floats, case):
    architecture, *settings = case.split()
    check_against_pytorch(server, floats, architecture, *(f"--set={setting}" for setting in ["width=24", *settings]))
