"""Runs clang-tidy in parallel, and remembers which inputs it has passed."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Any quoted path in a directive, since Highway names a file to include in a #define.
_QUOTED_PATH = re.compile(rb'^\s*#\s*(?:include|define\s+\w+)\s*"([^"]+)"', re.MULTILINE)
# The compile commands are GCC's.
_FLAGS = ("--quiet", "--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-ignored-optimization-argument")


class ClangTidy:
    def __init__(self, root: Path, build_dir: Path, cache_dir: Path) -> None:
        self._root = root
        self._build_dir = build_dir
        self._cache_dir = cache_dir
        self._version = subprocess.check_output(["clang-tidy", "--version"], text=True).partition("Host CPU")[0]
        database = json.loads((build_dir / "compile_commands.json").read_text())
        self._commands: dict[Path, str] = {Path(entry["file"]): entry["command"] for entry in database}

    def compiles(self, source: Path) -> bool:
        return source in self._commands

    def check(self, sources: Iterable[Path]) -> bool:
        """Prints the findings, and returns whether there were none."""
        self._cache_dir.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return all(list(pool.map(self._check_one, sources)))

    def cache_key(self, source: Path) -> str:
        """Changes with anything that could change the findings, but not with where the checkout or its build is."""
        settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(self._root)]
        # The environment stands for the third-party headers.
        files = {*self._with_includes(source), *filter(Path.exists, settings), self._root / "environment.yml"}
        contents = {self._portable(str(file)): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
        inputs = [self._version, _FLAGS, self._portable(self._commands[source]), contents]
        return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()

    def _check_one(self, source: Path) -> bool:
        name = source.relative_to(self._root)
        if not self.compiles(source):
            print(f"{name}: no CMake target compiles this file", flush=True)
            return False
        passed = self._cache_dir / self.cache_key(source)
        if passed.exists():
            return True
        command = ["clang-tidy", "-p", str(self._build_dir), *_FLAGS, str(source)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(f"clang-tidy {name}: failed\n{result.stdout or result.stderr}", flush=True)
            return False
        print(f"clang-tidy {name}", flush=True)
        if passed.name == self.cache_key(source):  # Unless it was edited meanwhile.
            passed.touch()
        return True

    def _with_includes(self, source: Path) -> set[Path]:
        """The file, and all of the project's written and generated files that it includes at any depth."""
        found = {source}
        unread = [source]
        while unread:
            file = unread.pop()
            for name in _QUOTED_PATH.findall(file.read_bytes()):
                for folder in (file.parent, self._root, self._build_dir / "proto"):
                    included = Path(os.path.normpath(folder / name.decode()))
                    if included not in found and included.is_file():
                        found.add(included)
                        unread.append(included)
        return found

    def _portable(self, text: str) -> str:
        return text.replace(str(self._build_dir), "$BUILD").replace(str(self._root), "$ROOT")
