"""A failure is one line that names its cause, and changes no file."""

from pathlib import Path

import numpy as np
import pytest

from tests.e2e.helpers import refusal, save_weights

CASES = {
    "fti PHOTO": '"fti"',
    "fit": "INPUT",
    "fit missing.png": "missing.png",
    "fit .": "has no cameras",
    "fit empty.png": "empty",
    "fit text.png": "not supported",
    "fit cut.png": "truncated",
    "fit nan.npy": "x=1, y=0",
    "fit PHOTO --colour red": "--colour",
    "fit PHOTO --steps many": "--steps",
    "fit PHOTO --steps 0": "steps",
    "fit PHOTO --seed -1": "--seed",
    "fit PHOTO --time 10": "--time",
    "fit PHOTO --time -1s": "time",
    "fit PHOTO --target-psnr nan": "target_psnr",
    "fit PHOTO --max-parameters 1": "max_parameters",
    "fit PHOTO --task sculpt": "sculpt",
    "fit PHOTO --arch nonesuch": "nonesuch",
    "fit PHOTO --set width": "--set",
    "fit PHOTO --set colour=red": "colour",
    "fit PHOTO --arch siren --set width=-3": "width",
    "fit PHOTO --name ../up": "../up",
    "fit PHOTO --preset slow": "slow",
    "fit PHOTO --encoding morse": "morse",
    "fit PHOTO --hold-out 1": "hold_out",
    "fit PHOTO --reference missing.png": "missing.png",
    "fit PHOTO --reference cut.png": "reference: ",
    "fit PHOTO --reference three.npy": "channel",
    "fit PHOTO --reference weights": "must be a picture",
    "fit weights": "must be a picture",
    "fit PHOTO --from missing": "missing",
    "fit three.npy --from MODEL": "channel",
    "fit PHOTO --extractor PHOTO": "safetensors",
    "fit PHOTO --extractor weights": "only incode",
    "fit PHOTO --extractor cut-weights": "ends before",
    "evaluate MODEL": "--reference",
    "evaluate missing --reference PHOTO": "missing",
    "evaluate MODEL --reference three.npy": "channel",
    "evaluate MODEL --reference weights": "must be a picture",
    "evaluate MODEL --reference PHOTO --level 1": "level",
    "compare PHOTO -o report": "--arch",
    "compare PHOTO --arch siren,nonesuch -o report": "nonesuch",
    "compare PHOTO PHOTO --arch siren -o report": "twice",
    "compare PHOTO cut.png --arch siren -o report": "cut.png",
    "compare PHOTO three.npy --arch siren --reference PHOTO -o report": "folder",
    "compare PHOTO --arch siren --reference . -o report": '"photo"',
    "compare PHOTO --arch siren --set table_size=64 -o report": "table_size",
    "compare PHOTO --arch siren --sweep width=8,-3 -o report": "siren width=-3",
    "compare PHOTO --arch siren -o old.png": "old.png",
    "architectures nonesuch": "nonesuch",
    "upscale cut.png --scale 2 -o old.png": "truncated",
    "upscale PHOTO --scale 0 -o old.png": "scale",
    "render -o old.png": "MODEL",
    "render MODEL --job some -o old.png": "--job",
    "render missing -o old.png": "missing",
    "render missing -o new.png": "missing",
    "render --job missing -o old.png": "missing",
    "render MODEL -o old.png --level 1": "level",
    "render MODEL -o new.gif": "new.gif",
    "render MODEL -o nowhere/new.png": "nowhere/new.png",
    "render MODEL -o old.png --scale 1e9": "scale",
    "render MODEL -o old.png --scale 2 --size 4x4": "size",
    "render MODEL -o old.png --size 4by4": "--size",
    "render MODEL -o old.png --size 4x4x4": "size",
    "render MODEL -o old.png --region 1-2,3-4": "--region",
    "render MODEL -o old.png --region 9:3,0:4": "region",
    "render MODEL -o new.webp --size 20000x1": "WEBP",
    "query MODEL --points text.png -o old.png": "not a .npy file",
    "query MODEL --points flat.npy -o old.png": "N x d",
    "query MODEL --points three.npy -o old.png": "points",
    "query MODEL --points nan.npy -o old.png": "finite",
    "query MODEL --points two.npy -o old.png --derivative curl": "curl",
    "query MODEL --points two.npy -o old.png --level 1": "level",
    "jobs list --state asleep": "asleep",
    "jobs wait missing": "missing",
    "signals upload cut.png": "truncated",
    "signals delete missing": "missing",
    "models export missing -o old.png": "missing",
    "models import PHOTO --name broken": "model",
}


@pytest.mark.parametrize(("command", "cause"), CASES.items())
def test_refusal(server, photo, model, command, cause):
    Path("old.png").write_text("precious")
    Path("empty.png").touch()
    Path("text.png").write_text("words")
    Path("cut.png").write_bytes(photo.read_bytes()[:1000])
    np.save("nan.npy", [[0, np.nan]])
    np.save("flat.npy", [0.5, 0.5])
    np.save("three.npy", [[0.5, 0.5, 0.5]])
    np.save("two.npy", [[0.5, 0.5]])
    save_weights("weights", {"weight": np.ones(3)})
    Path("cut-weights").write_bytes(Path("weights").read_bytes()[:-1])
    before = {path: path.read_bytes() for path in Path().iterdir()}

    line = refusal(server, *({"PHOTO": photo, "MODEL": model}.get(word, word) for word in command.split()))
    assert line.startswith("inr: ")
    assert cause in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_flag_overrides_the_environment_in_either_place(server, own_server, model):
    assert own_server.run("--json", "--server", server.address, "models", "get", model).stdout.startswith("{")
    assert model in own_server.run("models", "get", model, "--server", server.address).stdout
    assert model in refusal(own_server, "models", "get", model)


def test_a_stopped_server_is_named(own_server):
    own_server.stop()
    assert own_server.address in refusal(own_server, "jobs", "list")
