"""Checks the project's C++, CUDA, Protobuf and Python, or formats them. Run it as `./run lint` or `./run format`."""

import argparse
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from clang_tidy import ClangTidy

# Not resolved, so that paths are spelt as they are in the compile commands.
ROOT = Path(__file__).absolute().parents[1]
SOURCE_FOLDERS = ("client", "proto", "scripts", "server", "tests")
CXX_SUFFIXES = (".cc", ".h", ".cu", ".cuh")


def find_sources(within: Sequence[Path], *suffixes: str) -> list[Path]:
    return sorted(
        file
        for folder in SOURCE_FOLDERS
        for file in (ROOT / folder).rglob("*")
        if file.suffix in suffixes and any(file.resolve().is_relative_to(path.resolve()) for path in within)
    )


def needs_annotations(file: Path) -> bool:
    is_test = file.name.startswith("test_") or file.name.endswith("_test.py")
    return not (is_test or file.is_relative_to(ROOT / "tests/e2e"))


def run_on(files: Sequence[Path], *command: str) -> bool:
    """Whether the tool passes the files. It is not run on none."""
    if not files:
        return True
    passed = subprocess.run([*command, *(file.relative_to(ROOT) for file in files)], cwd=ROOT).returncode == 0
    print(f"{' '.join(command[:2])}: {'ok' if passed else 'failed'}", flush=True)
    return passed


def run_buf(within: Sequence[Path], *command: str) -> bool:
    return run_on([ROOT / "proto"] if find_sources(within, ".proto") else [], "buf", *command)


def run_clang_tidy(sources: Sequence[Path], cache_dir: Path) -> bool:
    """Checks each file as this build compiles it, or else as the build for the other kind of device does."""
    build_dir = Path(os.environ["INR_BUILD_DIR"]).absolute()
    clang_tidy = ClangTidy(ROOT, build_dir, cache_dir)
    passed = clang_tidy.check(filter(clang_tidy.compiles, sources))
    if others := [source for source in sources if not clang_tidy.compiles(source)]:
        kind = "cpu" if os.environ["INR_CUDA"] == "ON" else "cuda"
        other_dir = Path(f"{build_dir}-{kind}")
        environment = os.environ | {"INR_BUILD_DIR": str(other_dir)}
        subprocess.run([ROOT / "run", f"--{kind}", "build", "inr_generated_code"], env=environment, check=True)
        passed &= ClangTidy(ROOT, other_dir, cache_dir).check(others)
    return passed


def format_sources(within: Sequence[Path]) -> list[bool]:
    python = find_sources(within, ".py")
    return [
        run_on(find_sources(within, *CXX_SUFFIXES), "clang-format", "-i"),
        run_buf(within, "format", "--write"),
        run_on(python, "ruff", "check", "--quiet", "--no-cache", "--select=I", "--fix"),
        run_on(python, "ruff", "format", "--quiet", "--no-cache"),
    ]


def lint_sources(within: Sequence[Path]) -> list[bool]:
    cache_dir = Path(os.environ["INR_CACHE_DIR"])
    python = find_sources(within, ".py")
    return [
        run_on(find_sources(within, *CXX_SUFFIXES), "clang-format", "--dry-run", "--Werror"),
        run_buf(within, "lint"),
        run_buf(within, "format", "--diff", "--exit-code"),
        run_on(python, "ruff", "check", "--quiet", "--no-cache"),
        run_on(python, "ruff", "format", "--quiet", "--no-cache", "--diff"),
        run_on(list(filter(needs_annotations, python)), "mypy", "--strict", f"--cache-dir={cache_dir / 'mypy'}"),
        run_clang_tidy(find_sources(within, ".cc"), cache_dir / "clang-tidy"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("--format", action="store_true", help="rewrite the files in place of checking them")
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], help="only these files and folders")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
    passed = all((format_sources if arguments.format else lint_sources)(arguments.paths))
    print("All passed" if passed else "Failed: see above")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
