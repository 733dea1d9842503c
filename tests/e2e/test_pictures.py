"""What a picture's file says about it survives the fit."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests.e2e.helpers import STEPS, psnr, render


def fit(server, path):
    return server.json("fit", path, "--steps", STEPS)["model"]


def test_sixteen_bits_survive_in_a_narrow_range(server, pixels):
    grey = (1000 + 200 * pixels[..., 1]).astype(np.uint16)
    Image.fromarray(grey).save("grey.png")
    model = fit(server, "grey.png")
    for name in ("out.png", "out.tif"):
        server.run("render", model, "-o", name)
        written = np.asarray(Image.open(name))
        assert written.dtype == np.uint16
        assert psnr(written, grey, peak=200) > 28
    assert psnr(render(server, model) * 65535, grey, peak=200) > 28


def test_alpha_and_profile_survive(server, photo):
    picture = Image.open(photo)
    picture.putalpha(Image.linear_gradient("L").resize(picture.size))
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    picture.save("alpha.png", icc_profile=profile)
    model = fit(server, "alpha.png")
    for name in ("out.png", "out.tif", "out.webp"):
        server.run("render", model, "-o", name)
        written = Image.open(name)
        assert (written.mode, written.info["icc_profile"]) == ("RGBA", profile)
        assert psnr(np.asarray(written)[..., 3], np.asarray(picture)[..., 3], peak=255) > 30
        assert psnr(np.asarray(written)[8:], np.asarray(picture)[8:], peak=255) > 26


def test_floats_keep_their_units_through_tiff_and_exr(server, pixels):
    heights = (4000 * pixels - 1000).astype(np.float32)
    tifffile.imwrite("heights.tif", heights, photometric="rgb")
    model = fit(server, "heights.tif")
    values = render(server, model)
    assert psnr(values, heights, peak=4000) > 30
    server.run("render", model, "-o", "out.tif")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), values)

    server.run("render", model, "-o", "out.exr")
    signal = server.json("signals", "upload", "out.exr")
    assert signal["format"] == "exr"
    assert (signal["domain"]["minValue"], signal["domain"]["maxValue"]) == (values.min(), values.max())


def test_exif_orientation_is_applied(server, photo, pixels):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to view.
    Image.open(photo).transpose(Image.Transpose.ROTATE_90).save("turned.jpg", exif=exif, quality=100, subsampling=0)
    assert psnr(render(server, fit(server, "turned.jpg")), pixels) > 30


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (5, 7, 2)])
def test_tiny_arrays_fit(server, shape):
    values = np.linspace(2, 3, np.prod(shape)).reshape(shape)
    np.save("tiny.npy", values)
    rendered = render(server, fit(server, "tiny.npy"))
    assert rendered.shape == shape
    np.testing.assert_allclose(rendered, values, atol=0.1)
