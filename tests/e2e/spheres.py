"""A scene of two spheres, with every answer known. It is far from the origin, and not of unit size."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

ORIGIN = np.array([100.0, -40.0, 20.0])
UNIT = 10.0
CENTRES = ORIGIN + UNIT * np.array([[-0.35, 0.0, 0.0], [0.6, 0.1, 0.2]])
RADII = UNIT * np.array([0.55, 0.35])
COLOURS = np.array([[0.9, 0.2, 0.1], [0.1, 0.3, 0.9]])
SIDE = 32
FOCAL = 50.0
VIEWS = 24


def pose(index):
    """The cameras spiral round the scene, from below it to above it."""
    azimuth, rise = 2.4 * index, -0.6 + 1.4 * index / VIEWS
    back = np.array([np.cos(azimuth), np.sin(azimuth), 0]) * np.sqrt(1 - rise**2) + [0, 0, rise]
    right = np.cross([0, 0, 1], back) / np.sqrt(1 - rise**2)
    matrix = np.eye(4)
    matrix[:3] = np.stack([right, np.cross(back, right), back, ORIGIN + 4 * UNIT * back], axis=1)
    return matrix


def directions(matrix, side=SIDE):
    """Through each pixel, with a length of 1 along the optical axis."""
    offsets = ((np.arange(side) + 0.5) / side - 0.5) * SIDE / FOCAL
    x, y = np.meshgrid(offsets, -offsets)
    return np.stack([x, y, -np.ones_like(x)], axis=-1) @ matrix[:3, :3].T


def trace(matrix, side=SIDE):
    """The colour with alpha, the depth and the normal at each pixel, or zeros where there is nothing."""
    eye, rays = matrix[:3, 3], directions(matrix, side)
    rgba, depth, normals = np.zeros((side, side, 4)), np.zeros((side, side)), np.zeros((side, side, 3))
    for centre, radius, colour in zip(CENTRES, RADII, COLOURS, strict=True):
        square = (rays**2).sum(-1)
        middle = rays @ (centre - eye) / square
        spread = middle**2 - (((centre - eye) ** 2).sum() - radius**2) / square
        hit = middle - np.sqrt(np.maximum(spread, 0))
        seen = (spread > 0) & ((depth == 0) | (hit < depth))
        depth[seen] = hit[seen]
        normals[seen] = (eye + hit[seen, None] * rays[seen] - centre) / radius
        # A pattern, without which colour alone would not tell the depth.
        rgba[seen, :3] = colour * (0.7 + 0.3 * np.sin(4 * normals[seen]))
        rgba[seen, 3] = 1
    return rgba, depth, normals


def distance(points):
    """To the nearest surface, and negative inside."""
    return (np.linalg.norm(points[:, None] - CENTRES, axis=-1) - RADII).min(axis=1)


def write(folder):
    """As nerfstudio has it, with one more frame whose picture is missing."""
    (Path(folder) / "images").mkdir(parents=True)
    frames = []
    for index in range(VIEWS + 1):
        frames.append({"file_path": f"images/{index:02}.png", "transform_matrix": pose(index).tolist()})
        fine = Image.fromarray(np.round(255 * trace(pose(index), 4 * SIDE)[0]).astype(np.uint8))
        if index < VIEWS:
            fine.reduce(4).save(Path(folder) / frames[-1]["file_path"])
    (Path(folder) / "transforms.json").write_text(json.dumps({"fl_x": FOCAL, "frames": frames}))
