"""render and query."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.e2e.helpers import pixel_centres, psnr, query, render


def assert_close(values, expected):
    np.testing.assert_allclose(values, expected, atol=2e-4)


@pytest.mark.parametrize(("width", "height"), [(48, 32), (131, 77), (960, 640)])
def test_queries_at_pixel_centres_equal_the_render(server, model, width, height):
    """The largest passes the message limit in both directions."""
    picture = render(server, model, "--size", f"{width}x{height}")
    values = query(server, pixel_centres(width, height), model)
    assert (picture.shape, picture.dtype, values.dtype) == ((height, width, 3), np.float32, np.float32)
    assert_close(values, picture.reshape(-1, 3))


def test_a_region_equals_the_crop_of_the_whole(server, model):
    whole = render(server, model, "--scale", 4)
    assert_close(render(server, model, "--scale", 4, "--region", "10.25:30,4:20.5"), whole[16:82, 41:120])
    assert_close(render(server, model, "--size", "4x128", "--region", "47:48,0:32"), whole[:, 188:])


def test_an_enlargement_lines_up_with_lanczos(server, model, photo):
    lanczos = np.asarray(Image.open(photo).resize((192, 128), Image.Resampling.LANCZOS)) / 255
    enlarged = render(server, model, "--scale", 4).clip(0, 1)
    aligned = psnr(enlarged, lanczos)
    assert aligned > 30
    for axis in (0, 1):
        for shift in (-1, 1):
            assert psnr(np.roll(enlarged, shift, axis)[1:-1, 1:-1], lanczos[1:-1, 1:-1]) < aligned


@pytest.mark.parametrize("dtype", ["<f2", ">f8", "u1", "i8"])
def test_points_may_have_any_numeric_type_and_order(server, model, dtype):
    corners = np.array([[0, 1], [1, 1], [1, 0]])
    expected = query(server, corners.astype("f4"), model)
    np.testing.assert_array_equal(query(server, np.asfortranarray(corners.astype(dtype)), model), expected)


def test_no_points_give_no_values(server, model):
    assert query(server, np.zeros((0, 2)), model).shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "kind", "least_psnr"),
    [
        ("a.PNG", "PNG", 55),
        ("a.tif", "TIFF", 55),
        ("a.Tiff", "TIFF", 55),
        ("a.jpg", "JPEG", 35),
        ("a.JPEG", "JPEG", 35),
        ("a.webp", "WEBP", 30),
    ],
)
def test_the_extension_picks_the_format(server, model, name, kind, least_psnr):
    server.run("render", model, "--scale", 2, "-o", name)
    picture = Image.open(name)
    assert picture.format == kind
    assert psnr(np.asarray(picture) / 255, render(server, model, "--scale", 2).clip(0, 1)) > least_psnr


def test_raw_is_the_bare_floats(server, model):
    server.run("render", model, "-o", "a.raw")
    assert Path("a.raw").read_bytes() == render(server, model).tobytes()


def test_output_keeps_links_permissions_and_pipes(server, model):
    Path("private.raw").touch(0o600)
    Path("link.raw").symlink_to("private.raw")
    server.run("render", model, "-o", "link.raw")
    assert Path("link.raw").is_symlink()
    assert stat.S_IMODE(Path("private.raw").stat().st_mode) == 0o600

    os.mkfifo("pipe.raw")
    with ThreadPoolExecutor() as pool:
        piped = pool.submit(Path("pipe.raw").read_bytes)
        server.run("render", model, "-o", "pipe.raw")
    assert piped.result() == Path("private.raw").read_bytes()
