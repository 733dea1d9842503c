"""The benchmark's inputs, and the classical operations that it compares with."""

from pathlib import Path

import numpy as np
import skimage
from numpy.typing import NDArray
from PIL import Image

from tests.support.server import ROOT

# Height x width x 3, from 0 to 1.
Pixels = NDArray[np.float32]

KODAK_DIR = ROOT.parent / "shared/data/kodak"
BUNDLED_DIR = Path(skimage.__file__).parent / "data"
BUNDLED = [BUNDLED_DIR / name for name in ("astronaut.png", "coffee.png", "motorcycle_left.png")]


def default_pictures() -> list[Path]:
    """The Kodak pictures if they are beside the checkout, otherwise photographs that scikit-image ships."""
    return sorted(KODAK_DIR.glob("*.png")) or BUNDLED


def read(path: Path) -> Pixels:
    return np.asarray(Image.open(path).convert("RGB"), np.float32) / np.float32(255)


def write(pixels: Pixels, path: Path) -> None:
    Image.fromarray(np.round(pixels.clip(0, 1) * 255).astype(np.uint8)).save(path)


def psnr(estimate: Pixels, truth: Pixels) -> float:
    """Peak 1, after clipping the estimate."""
    assert estimate.shape == truth.shape
    return float(-10 * np.log10(np.mean((estimate.clip(0, 1).astype(np.float64) - truth) ** 2)))


def reduce(pixels: Pixels, factor: int) -> tuple[Pixels, Pixels]:
    """The picture cropped to a multiple of `factor`, and the means of its blocks of that side."""
    height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
    truth = pixels[: height * factor, : width * factor]
    return truth, truth.reshape(height, factor, width, factor, -1).mean(axis=(1, 3))


def lanczos(pixels: Pixels, scale: float) -> Pixels:
    size = (int(pixels.shape[1] * scale + 0.5), int(pixels.shape[0] * scale + 0.5))  # Halves round up, as ours do.
    planes = [
        Image.fromarray(plane.copy()).resize(size, Image.Resampling.LANCZOS) for plane in pixels.transpose(2, 0, 1)
    ]
    return np.stack([np.asarray(plane) for plane in planes], axis=2)


def write_mosaic(pictures: list[Path], width: int, height: int, path: Path) -> None:
    """A large JPEG tiled from `pictures`, so that it has real detail at every pixel."""
    mosaic, tiles = Image.new("RGB", (width, height)), [Image.open(picture).convert("RGB") for picture in pictures]
    step = min(min(tile.size) for tile in tiles)
    corners = [(x, y) for y in range(0, height, step) for x in range(0, width, step)]
    for index, corner in enumerate(corners):
        mosaic.paste(tiles[index % len(tiles)], corner)
    mosaic.save(path, quality=95)
