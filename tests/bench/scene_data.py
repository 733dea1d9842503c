"""Reads a scene in Blender's convention for the peer, and scores rendered views."""

import json
import math
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tests.bench.pictures import Pixels, psnr


@dataclass
class Views:
    names: list[str]
    poses: Tensor  # Views x 3 x 4.
    pixels: Tensor  # Views x height x width x 4, with straight alpha.
    focal: float

    def over_white(self, view: int) -> Pixels:
        colour, alpha = torch.split(self.pixels[view], [3, 1], -1)
        picture: Pixels = (colour * alpha + 1 - alpha).numpy()
        return picture

    def rays(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The origins and unit directions of pixels, which are numbered through all the views."""
        _, height, width, _ = self.pixels.shape
        x, y = index % width + 0.5 - width / 2, index // width % height + 0.5 - height / 2
        pose = self.poses[index // (width * height)]
        own = torch.stack([x, -y, torch.full_like(x, -self.focal)], 1)
        return pose[:, :, 3], torch.nn.functional.normalize((pose[:, :, :3] * own[:, None]).sum(2), dim=1)

    def score(self, renders: list[Pixels], reduced_by: int = 1) -> float:
        """The mean PSNR of a render of each view, against its picture reduced by area."""

        def truth(view: int) -> Pixels:
            full = self.over_white(view)
            reduced: Pixels = full.reshape(-1, reduced_by, full.shape[1] // reduced_by, reduced_by, 3).mean((1, 3))
            return reduced

        return statistics.mean(psnr(render, truth(view)) for view, render in enumerate(renders))


def read_views(folder: Path, split: str) -> Views:
    manifest = json.loads((folder / f"transforms_{split}.json").read_text())
    paths = [folder / f"{frame['file_path']}.png" for frame in manifest["frames"]]
    pixels = torch.from_numpy(np.stack([np.asarray(Image.open(path).convert("RGBA")) for path in paths])) / 255
    poses = torch.tensor([frame["transform_matrix"][:3] for frame in manifest["frames"]])
    focal = pixels.shape[2] / 2 / math.tan(manifest["camera_angle_x"] / 2)
    return Views([path.stem for path in paths], poses, pixels, focal)
