"""Scores, derivatives and levels of detail."""

import numpy as np
import pytest
from PIL import Image

from tests.e2e.helpers import STEPS, pixel_centres, psnr, query, refusal, render


def test_each_score_is_shown_with_its_split(server, photo):
    Image.open(photo).resize((96, 64)).save("truth.png")
    fit = server.run("fit", photo, "--steps", STEPS, "--hold-out", 0.2, "--reference", "truth.png", "--gradient-psnr")
    name = fit.stdout.strip()
    scores = server.json("models", "get", name)["scores"]
    assert [score["split"] for score in scores] == ["TRAINING", "HELD_OUT", "REFERENCE"]
    for text in (fit.stderr, server.run("models", "get", name).stdout):
        for split, score in zip(("training", "held-out", "reference"), scores, strict=True):
            (line,) = (line for line in text.splitlines() if line.startswith(split))
            assert f"PSNR {score['psnr']:.2f} dB" in line
            assert f"SSIM {score['ssim']:.4f}, gradient PSNR {score['gradientPsnr']:.2f} dB" in line
    assert server.json("evaluate", name, "--reference", "truth.png", "--gradient-psnr") == pytest.approx(
        scores[2], rel=1e-3
    )


def test_evaluate_agrees_with_a_render_and_leaves_no_signal(server, photo, pixels, model):
    signals = server.json("signals", "list")
    score = server.json("evaluate", model, "--reference", photo)
    assert score["psnr"] == pytest.approx(psnr(render(server, model).clip(0, 1), pixels), abs=0.2)
    assert "gradientPsnr" not in score
    assert server.run("evaluate", model, "--reference", photo).stdout.startswith(f"PSNR {score['psnr']:.2f} dB")
    assert server.json("signals", "list") == signals


def test_derivatives_agree_with_finite_differences(server, photo):
    flags = ("--arch", "siren", "--set", "width=16", "--set", "arithmetic=single", "--steps", 50)
    name = server.json("fit", photo, *flags)["model"]
    # More than one message holds.
    points = np.random.default_rng(0).uniform(0.1, 0.9, (40_000, 2))
    gradients = query(server, points, name, "--derivative", "gradient")
    laplacians = query(server, points, name, "--derivative", "laplacian")
    assert (gradients.shape, laplacians.shape) == ((40_000, 3, 2), (40_000, 3))

    step = 1e-3
    centre = query(server, points, name)
    ahead, behind = (
        np.stack([query(server, points + sign * step * axis, name) for axis in np.eye(2)], axis=-1) for sign in (1, -1)
    )
    slopes = (ahead - behind) / (2 * step)
    curvatures = (ahead + behind - 2 * centre[..., None]).sum(axis=-1) / step**2
    assert np.linalg.norm(gradients - slopes) < 0.02 * np.linalg.norm(slopes)
    assert np.linalg.norm(laplacians - curvatures) < 0.05 * np.linalg.norm(curvatures)


def test_a_band_limited_model_answers_at_each_level(server, photo):
    fit = server.run("fit", photo, "--arch", "bacon", "--set", "width=32", "--steps", STEPS)
    name = fit.stdout.strip()
    finest = len(server.json("models", "get", name)["levels"]) - 1
    assert f" {finest}: " in fit.stderr.splitlines()[-1]
    assert fit.stderr.splitlines()[-1].split() in [
        line.split() for line in server.run("models", "get", name).stdout.splitlines()
    ]

    coarse = render(server, name, "--level", 0)
    assert not np.allclose(coarse, render(server, name), atol=1e-2)
    np.testing.assert_array_equal(render(server, name, "--level", finest), render(server, name))
    np.testing.assert_allclose(
        query(server, pixel_centres(48, 32), name, "--level", 0), coarse.reshape(-1, 3), atol=1e-2
    )
    scores = [server.json("evaluate", name, "--reference", photo, "--level", level)["psnr"] for level in (0, finest)]
    assert scores[0] < scores[1]
    assert "level" in refusal(server, "render", name, "--level", finest + 1, "-o", "out.png")
