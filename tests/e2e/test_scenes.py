"""Radiance fields: fitting a folder, and everything that a scene's model answers."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.e2e import spheres
from tests.e2e.helpers import endless_job, psnr, query, refusal, stored

BUDGET = ("--steps", 1000, "--batch", 256)
HELD_OUT_FLOOR = 28


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenes") / "sphères"
    spheres.write(path)
    return path


@pytest.fixture(scope="session")
def fitted(server, folder):
    return server.run("fit", folder, *BUDGET)


@pytest.fixture(scope="session")
def scene(fitted):
    """The name of a model of `folder`, which tests leave alone."""
    return fitted.stdout.strip()


def read(path):
    return np.asarray(Image.open(path)) / 255


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def frames_in(folder):
    return json.loads((Path(folder) / "transforms.json").read_text())["frames"]


def held_out_score(server, model):
    return next(score for score in server.json("models", "get", model)["scores"] if score["split"] == "HELD_OUT")


def test_a_folder_is_fitted_and_described(server, fitted, scene):
    assert 'Skipped 1 frame whose picture is missing: "images/24.png"' in fitted.stderr
    lines = dict(line.split(maxsplit=1) for line in fitted.stderr.splitlines())
    assert (lines["space"], lines["background"]) == ("bounded", "white")
    assert lines["held-out"].endswith("over 3 views on white")
    lower, upper = np.array([axis.split(":") for axis in lines["bounds"].split(",")], float).T
    assert (np.clip(spheres.CENTRES, lower, upper) == spheres.CENTRES).all()
    assert held_out_score(server, scene)["psnr"] > HELD_OUT_FLOOR
    assert "24 views of 32x32, 3 held out, 1 more skipped" in server.run("models", "get", scene).stdout
    assert "transforms scene" in server.run("models", "list").stdout


def test_a_folder_goes_as_the_same_bytes_whatever_else_is_in_it(server, folder):
    Path("linked").mkdir()
    for name in ("images", "transforms.json"):
        Path("linked", name).symlink_to(folder / name)
    Path("linked/loop").symlink_to(".")
    Path("linked/up").symlink_to("..")
    Path("linked/broken.png").symlink_to("nowhere")
    for name in ("video.mp4", "database.db", "mesh.ply", ".hidden.png"):
        Path("linked", name).write_bytes(b"x" * 1000)
    signals = [server.json("signals", "upload", path) for path in (folder, "linked", "linked/transforms.json")]
    assert len({signal["sha256"] for signal in signals}) == 1
    assert "transforms scene" in server.run("signals", "list").stdout
    assert "bounded" in server.run("signals", "get", signals[0]["id"]).stdout


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_fitted_within_given_bounds_and_gives_cameras(server, folder, scene, kind):
    archive = shutil.make_archive("scene", kind, folder.parent, folder.name)
    job = server.json("fit", archive, "--steps", 1, "--bounds", "89:111,-48:-32,12:28", "--reference", folder)
    model = server.json("models", "get", job["model"])
    assert model["domain"]["scene"]["layout"]["lower"] == [89, -48, 12]
    assert model["scores"][-1]["split"] == "REFERENCE"
    server.run("render", scene, "--cameras", archive, "-o", "views")
    assert names_in("views") == [f"{index:02}.png" for index in range(25)] + ["transforms.json"]


def test_views_match_the_truth_in_the_callers_frame(server, folder, scene):
    server.run("render", scene, "--split", "test", "--depth", "--opacity", "--normals", "-o", "views")
    scores = []
    for frame in frames_in("views"):
        stem = Path(frame["file_path"]).stem
        photo = read(folder / "images" / f"{stem}.png")
        scores.append(psnr(read(f"views/{stem}.png"), photo[..., :3] * photo[..., 3:] + 1 - photo[..., 3:]))
        assert np.allclose(frame["transform_matrix"], spheres.pose(int(stem)))
        _, depth, normals = spheres.trace(spheres.pose(int(stem)))
        solid = photo[..., 3] == 1
        assert np.abs(np.load(f"views/{stem}.opacity.npy") - photo[..., 3]).mean() < 0.03
        assert np.median(np.abs(np.load(f"views/{stem}.depth.npy") - depth)[solid]) < 0.15 * spheres.UNIT
        assert np.median((np.load(f"views/{stem}.normals.npy") * normals).sum(-1)[solid]) > 0.7
    assert np.mean(scores) == pytest.approx(held_out_score(server, scene)["psnr"], abs=0.2)


def test_an_orbit_writes_cameras_that_render_it_again(server, scene):
    flags = ("--background", "0,1,0")
    parts = server.run("render", scene, "--orbit", 3, "--size", "48x20", *flags, "-o", "a/orbit", "--json").stdout
    assert [json.loads(part)["header"]["shape"] for part in parts.splitlines()] == [["20", "48", "3"]] * 3
    server.run("render", scene, "--cameras", "a/orbit/transforms.json", *flags, "-o", "again")
    assert names_in("again") == ["0000.png", "0001.png", "0002.png", "transforms.json"]
    for frame in frames_in("a/orbit"):
        picture = read(f"a/orbit/{frame['file_path']}")
        assert np.abs(picture - read(f"again/{frame['file_path']}")).max() < 2 / 255
        assert picture[0, 0].tolist() == [0, 1, 0]
        assert picture[10, 24, 1] < 0.5
    server.run("render", scene, "--cameras", "again", "--frames", 7, "-o", "again")
    assert len(frames_in("again")) == 7
    assert np.allclose(frames_in("again")[3]["transform_matrix"], frames_in("a/orbit")[1]["transform_matrix"])


def test_frames_of_any_name_get_files_of_their_own(server, scene):
    names = ["train/r_0", "train/r_1", "test/r_0", "../../escape.png", "/etc/x.png"]
    frames = [{"file_path": name, "transform_matrix": spheres.pose(i).tolist()} for i, name in enumerate(names)]
    Path("cameras.json").write_text(json.dumps({"fl_x": spheres.FOCAL, "frames": frames}))
    server.run("render", scene, "--cameras", "cameras.json", "--depth", "-o", "in/views")
    stems = [Path(frame["file_path"]).stem for frame in frames_in("in/views")]
    assert stems[:3] == ["train_r_0", "train_r_1", "test_r_0"]
    expected = [stem + suffix for stem in stems for suffix in (".png", ".depth.npy")] + ["transforms.json"]
    assert (names_in("in/views"), names_in("in"), names_in(".")) == (
        sorted(expected),
        ["views"],
        ["cameras.json", "in"],
    )


@pytest.mark.parametrize("form", ["bin", "txt"])
def test_a_large_colmap_model_gives_cameras_at_its_pictures_size(server, scene, form):
    Path("colmap/sparse/0").mkdir(parents=True)
    Path("colmap/images").mkdir()
    random = np.random.default_rng(0)
    # It is stored on its side, as a phone does.
    exif = Image.Exif()
    exif[0x0112] = 6
    images = struct.pack("<Q", 2) if form == "bin" else b"# Images\n"
    for name in (b"a.jpg", b"b.jpg"):
        Image.fromarray(random.integers(0, 255, (30, 40, 3), np.uint8)).save(
            f"colmap/images/{name.decode()}", exif=exif
        )
        seen = random.random(600_000)
        if form == "bin":
            images += (
                struct.pack("<I7dI", 1, 1, 0, 0, 0, 0, 0, 9, 1) + name + struct.pack("<xQ", 200_000) + seen.tobytes()
            )
        else:
            images += b"1 1 0 0 0 0 0 9 1 " + name + b"\n" + " ".join(map(str, seen.tolist())).encode() + b"\n"
    cameras = (
        struct.pack("<QIIQQ3d", 1, 1, 0, 60, 80, 100, 30, 40) if form == "bin" else b"1 SIMPLE_PINHOLE 60 80 100 30 40"
    )
    for name, content in {"images": images, "cameras": cameras, "points3D": random.bytes(5 << 20)}.items():
        Path(f"colmap/sparse/0/{name}.{form}").write_bytes(content)
    for path, size in (("colmap", (30, 40)), (f"colmap/sparse/0/images.{form}", (60, 80))):
        server.run("render", scene, "--cameras", path, "-o", "views")
        assert Image.open("views/a.png").size == Image.open("views/b.png").size == size


def test_rays_and_points(server, scene):
    matrix = spheres.pose(5)
    along = spheres.directions(matrix).reshape(-1, 3)
    rays = np.hstack([np.broadcast_to(matrix[:3, 3], along.shape), along])
    # More than one message holds.
    np.save("rays.npy", np.tile(rays, (33, 1)))
    server.run("query", scene, "--rays", "rays.npy", "-o", "traced.npy")
    traced = np.load("traced.npy").reshape(33, -1, 8)
    assert (traced == traced[0]).all()
    depth = spheres.trace(matrix)[1].ravel()
    assert np.median(np.abs(traced[0, :, 4] - depth * np.linalg.norm(along, axis=1))[depth > 0]) < 0.15 * spheres.UNIT

    inside = (rays[:, :3] + along * (depth[:, None] + 0.1 * spheres.UNIT))[depth > 0]
    values = query(server, np.vstack([inside, spheres.ORIGIN + np.array([0, 0, spheres.UNIT])]), scene)
    assert np.median(values[:-1, 3]) > 1 / spheres.UNIT > 10 * values[-1, 3]
    assert query(server, rays, scene).shape == (len(rays), 4)


def read_ply(path):
    header, data = Path(path).read_bytes().split(b"end_header\n", 1)
    count = int(header.split(b"element vertex ")[1].split()[0])
    vertices = np.frombuffer(data, [("position", "<f4", 3), ("colour", "u1", 3)], count)
    faces = np.frombuffer(data, [("corners", "u1"), ("indices", "<i4", 3)], offset=vertices.nbytes)
    return vertices["position"], vertices["colour"] / 255, faces["indices"]


def test_a_mesh_lies_on_the_spheres_in_every_format(server, scene):
    header = server.json("mesh", scene, "--resolution", 32, "-o", "mesh.ply")
    positions, colours, triangles = read_ply("mesh.ply")
    assert (len(positions), len(triangles)) == (int(header["vertices"]), int(header["triangles"]))
    assert np.median(np.abs(spheres.distance(positions))) < 0.08 * spheres.UNIT
    volume = np.linalg.det(positions[triangles] - spheres.ORIGIN).sum() / 6
    # No ray reaches the middle of a sphere, which may be hollow.
    assert 0.2 < volume / (4 / 3 * np.pi * spheres.RADII**3).sum() < 1.4
    nearest = np.linalg.norm(positions[:, None] - spheres.CENTRES, axis=-1).argmin(axis=1)
    assert [colours[nearest == sphere].mean(axis=0).argmax() for sphere in (0, 1)] == [0, 2]

    server.run("mesh", scene, "--resolution", 32, "-o", "mesh.OBJ")
    lines = [line.split() for line in Path("mesh.OBJ").read_text().splitlines()]
    vertices = np.array([line[1:] for line in lines if line[0] == "v"], np.float32)
    assert (vertices[:, :3] == positions).all()
    assert np.allclose(vertices[:, 3:], colours, atol=0.003)
    assert (np.array([line[1:] for line in lines if line[0] == "f"], int) == triangles + 1).all()

    server.run("mesh", scene, "--resolution", 32, "-o", "mesh.glb")
    glb = Path("mesh.glb").read_bytes()
    magic, version, size, json_size = struct.unpack_from("<4s3I", glb)
    assert (magic, version, size, glb[24 + json_size : 28 + json_size]) == (b"glTF", 2, len(glb), b"BIN\0")
    gltf, data = json.loads(glb[20 : 20 + json_size]), glb[28 + json_size :]
    vertices = np.frombuffer(data, [("position", "<f4", 3), ("colour", "<u2", 4)], gltf["accessors"][0]["count"])
    assert (vertices["position"] == positions).all()
    assert gltf["accessors"][0]["min"] == positions.min(axis=0).tolist()
    assert np.allclose(vertices["colour"][:, :3] / 65535, colours**2.2, atol=0.02)
    assert data[gltf["bufferViews"][1]["byteOffset"] :] == triangles.tobytes()


def test_a_scene_is_evaluated(server, folder, scene):
    score = server.json("evaluate", scene, "--reference", folder)
    assert score["split"] == "REFERENCE"
    assert score["psnr"] > HELD_OUT_FLOOR
    assert "views on white" in server.run("evaluate", scene, "--reference", folder).stdout


def test_a_running_job_is_rendered(server, folder):
    with endless_job(server, folder, "--batch", 64) as job:
        server.run("render", "--job", job["id"], "--orbit", 2, "-o", "views")
    assert read("views/0001.png").shape == (32, 32, 3)


def test_a_model_renders_alone_after_an_import_and_a_restart(server, own_server, scene):
    server.run("models", "export", scene, "-o", "exported")
    own_server.run("models", "import", "exported", "--name", "copy")
    own_server.stop()
    own_server.start()
    assert own_server.json("signals", "list")["signals"] == []
    own_server.run("render", "copy", "--orbit", 2, "-o", "after")
    server.run("render", scene, "--orbit", 2, "-o", "before")
    assert (read("after/0001.png") == read("before/0001.png")).all()
    assert 'inr_requests_total{code="OK",method="RenderViews"} 1' in own_server.http_get("/metrics")


def test_scenes_are_compared(own_server, folder):
    flags = ("--arch", "auto,dense-grid", "--steps", 5, "--batch", 64)
    fits = own_server.json("compare", f"{folder}/", *flags, "-o", "report")["fits"]
    assert [(fit["input"], fit["held_out_psnr"] > 5, fit["frame_ms"] > 0) for fit in fits] == [
        ("sphères", True, True)
    ] * 2
    page = Path("report/index.html").read_text()
    assert [f'src="figures/{name}"' in page for name in names_in("report/figures")] == [True, True]
    assert stored(own_server) == []


REFUSALS = {
    "render SCENE -o views": "--orbit N",
    "render SCENE -o view.png": "--orbit",
    "render SCENE -o views --orbit 2 --split test": "one of",
    "render SCENE -o views --orbit 0": "--orbit",
    "render SCENE -o views --orbit 100000": "16384",
    "render SCENE -o views --orbit 2 --scale 2": "--size",
    "render SCENE -o views --orbit 2 --size 70000x1": "size",
    "render SCENE -o views --orbit 2 --background 255,0,0": "from 0 to 1",
    "render SCENE -o views --cameras absent.json": "absent.json",
    "render SCENE -o views --cameras PHOTO": "camera_file",
    "render SCENE -o FOLDER --orbit 2": "transforms.json",
    "render PICTURE -o views --orbit 2": "of a picture",
    "mesh PICTURE -o mesh.ply": "of a picture",
    "mesh SCENE -o mesh.stl": ".ply",
    "mesh SCENE -o mesh.ply --resolution 8 --threshold 1e30": "it is from",
    "mesh SCENE -o mesh.ply --resolution 5000": "4096",
    "mesh SCENE -o mesh.ply --bounds 0:1,0:1": "--bounds",
    "query PICTURE --rays rays.npy -o values.npy": "rays",
    "query SCENE --points rays.npy --derivative gradient -o values.npy": "derivative",
    "query SCENE --rays rays.npy -o values.npy": "direction",
    "evaluate SCENE --reference PHOTO": "reference",
    "evaluate PICTURE --reference FOLDER": "reference",
    "upscale FOLDER --scale 2 -o large.png": "inr fit",
}


@pytest.mark.parametrize("command", REFUSALS)
def test_refusals(server, folder, scene, photo, model, command):
    np.save("rays.npy", np.zeros((2, 6)))
    words = {"SCENE": scene, "FOLDER": folder, "PICTURE": model, "PHOTO": photo}
    assert REFUSALS[command] in refusal(server, *(words.get(word, word) for word in command.split()))
    assert names_in(".") == ["rays.npy"]
