import subprocess

import pytest

from tests.support.server import BIN_DIR, Server


@pytest.mark.parametrize(("device", "cause"), [("cuda:99", "CUDA"), ("tpu", "auto, cpu, cuda or cuda:N")])
def test_a_device_that_cannot_be_used_stops_the_server_with_the_cause(device, cause):
    addresses = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]
    result = subprocess.run(
        [BIN_DIR / "inrd", "--device", device, *addresses], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert f'--device "{device}"' in result.stderr
    assert cause in result.stderr


def test_auto_finds_a_device_whose_kernels_pass_their_check(photo):
    with Server() as server:
        assert server.json("fit", photo)["progress"]["psnr"] > 45
        lines = server.http_get("/metrics").splitlines()
    assert [line.split()[1] for line in lines if line.startswith("inr_kernel_fallbacks")] == ["0"] * 6
