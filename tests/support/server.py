"""A real inrd on loopback, for the end-to-end tests and the benchmark."""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
import urllib.request
from pathlib import Path
from typing import Any, Self

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("INR_BUILD_DIR", ROOT / "build")) / "bin"
TIMEOUT_SECONDS = 600

_READY_LINE = re.compile(r"inrd listening on (\S+) \(gRPC\) and (\S+) \(HTTP\)")


def _environment() -> dict[str, str]:
    """This process's environment, without what would point a program at the user's own server or data."""
    return {name: value for name, value in os.environ.items() if not name.startswith("INR_")}


class Server:
    """Runs inrd on free ports with a temporary data folder, for the length of a `with` block.

    with Server("--threads", 2) as server:
        job = server.json("fit", "photo.png", "--steps", 100)
    """

    def __init__(self, *flags: object) -> None:
        self._flags = [str(flag) for flag in flags]
        self.address = "127.0.0.1:0"
        self.http_address = "127.0.0.1:0"

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="inr-")
        self.data_dir = Path(self._folder.name) / "data"
        self.log_path = Path(self._folder.name) / "inrd.log"
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._folder:
            self.stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        """Returns once inrd is ready. After `stop`, it starts again with the same ports and data."""
        addresses = ["--listen", self.address, "--http-listen", self.http_address]
        with self.log_path.open("a") as log:
            self._process = subprocess.Popen(
                [str(BIN_DIR / "inrd"), "--data-dir", str(self.data_dir), *addresses, *self._flags],
                stdout=subprocess.PIPE,
                stderr=log,
                env=_environment(),
                text=True,
            )
        output = self._process.stdout
        assert output is not None
        readable, _, _ = select.select([output], [], [], TIMEOUT_SECONDS)
        ready = _READY_LINE.match(output.readline()) if readable else None
        if ready is None:
            self.stop(signal.SIGKILL)
            raise RuntimeError(f"inrd did not start: {self.log_path.read_text()}")
        self.address, self.http_address = ready.groups()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Signals inrd, waits for it, and returns its exit status."""
        with self._process as process:
            process.send_signal(how)
            try:
                return process.wait(TIMEOUT_SECONDS)
            finally:
                process.kill()

    def spawn(self, *arguments: object) -> subprocess.Popen[str]:
        """Starts `inr ARGUMENTS` against this server, with both outputs piped."""
        return subprocess.Popen(
            [str(BIN_DIR / "inr"), *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment() | {"INR_SERVER": self.address},
            text=True,
        )

    def run(self, *arguments: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs `inr ARGUMENTS` against this server. With `check`, a failure raises with its message."""
        with self.spawn(*arguments) as process:
            try:
                stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        if check and process.returncode != 0:
            raise RuntimeError(f"inr {' '.join(map(str, arguments))} exited with {process.returncode}: {stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *arguments: object) -> Any:
        """What `inr ARGUMENTS --json` prints. Protobuf's JSON form gives 64-bit integers as strings."""
        return json.loads(self.run(*arguments, "--json").stdout)

    def http_get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.http_address}{path}", timeout=TIMEOUT_SECONDS) as response:
            return str(response.read().decode())
