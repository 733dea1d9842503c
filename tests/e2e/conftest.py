import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.e2e.helpers import STEPS
from tests.support.server import Server


@pytest.fixture(scope="session")
def server():
    """Shared by the tests that neither stop it nor count what it holds."""
    with Server("--device", "cpu") as server:
        yield server


@pytest.fixture
def own_server():
    with Server("--device", "cpu") as server:
        yield server


@pytest.fixture(scope="session")
def photo(tmp_path_factory):
    """A 48x32 RGB photograph."""
    path = tmp_path_factory.mktemp("pictures") / "photo.png"
    Image.fromarray(data.coffee()).resize((48, 32), Image.Resampling.LANCZOS).save(path)
    return path


@pytest.fixture(scope="session")
def pixels(photo):
    return np.asarray(Image.open(photo)) / 255


@pytest.fixture(scope="session")
def model(server, photo):
    """The name of a model of `photo`, which tests leave alone."""
    return server.json("fit", photo, "--steps", STEPS)["model"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
