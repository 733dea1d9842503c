"""What can be checked of the Compose file without a Docker engine."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.server import ROOT


@pytest.fixture(scope="module")
def services():
    command = ["docker-compose", "--file", ROOT / "deploy/compose/compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command))["services"]


@pytest.fixture(scope="module")
def image_environment(services):
    build = services["inrd"]["build"]
    return dict(re.findall(r"(INR_\w+)=(\S+)", Path(build["context"], build["dockerfile"]).read_text()))


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}


def test_ports_and_volume_are_those_of_the_image(services, image_environment):
    listening = {int(image_environment[name].rpartition(":")[2]) for name in ("INR_LISTEN", "INR_HTTP_LISTEN")}
    assert {port["target"] for port in services["inrd"]["ports"]} == listening
    assert [volume["target"] for volume in services["inrd"]["volumes"]] == [image_environment["INR_DATA_DIR"]]


def test_prometheus_scrapes_the_service(services, image_environment):
    (settings,) = (volume for volume in services["prometheus"]["volumes"] if volume["type"] == "bind")
    http_port = image_environment["INR_HTTP_LISTEN"].rpartition(":")[2]
    assert f'"inrd:{http_port}"' in Path(settings["source"]).read_text()
