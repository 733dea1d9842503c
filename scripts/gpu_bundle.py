"""Packs what scripts/gpu_check.sh needs besides PyTorch and the compilers. Run it as `./run gpu-bundle [INPUT...]`.

A configured CPU build names the environment's libraries, tools and CMake files that it uses. The archive holds those,
the libraries that they load, the headers, and the benchmark's pictures and scenes.
"""

import argparse
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests.bench.pictures import default_pictures

# The GPU host has its own. Its OpenMP runtime comes with PyTorch.
HOSTS_PACKAGES = re.compile(
    r"libtorch|pytorch|python|cmake|ccache|mold|ninja|pytest|clang.*|.*_linux-64|.*openmp.*|libgomp"
)
# What the build needs but does not name. The libraries need a later C++ runtime than the host's compiler may have.
UNNAMED = re.compile(r"(lib/[^/]+/)?include/.*|.*\.pc|bin/pkg-config\.bin|lib/libstdc\+\+\.so")
# CMake packages insist on every library that they export, though the build links few.
IMPORT_CHECK = re.compile(rb"^list\(APPEND _cmake_import_check_targets .*$", re.MULTILINE)


def is_elf(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def loaded_libraries(files: set[Path]) -> set[Path]:
    listing = "".join(subprocess.check_output(["ldd", file], text=True) for file in filter(is_elf, files))
    return {Path(name).parent.resolve() / Path(name).name for name in re.findall(r"=> (/.*) \(", listing)}


def needed_files(prefix: Path, build_dir: Path) -> set[Path]:
    packages = [json.loads(record.read_text()) for record in (prefix / "conda-meta").glob("*.json")]
    offered = {file for each in packages if not HOSTS_PACKAGES.fullmatch(each["name"]) for file in each["files"]}
    configuration = "".join((build_dir / name).read_text() for name in ("build.ninja", "CMakeCache.txt"))
    named = re.findall(rf"{re.escape(str(prefix))}/([\w./+-]+)", configuration)
    files = {prefix / name for name in offered.intersection(named) | set(filter(UNNAMED.fullmatch, offered))}
    files |= loaded_libraries(files) & {prefix / name for name in offered}
    # Each file under all of its names, since a library is linked by one and loaded by another.
    real_files = {file.resolve() for file in files}
    return {prefix / name for name in offered if (prefix / name).resolve() in real_files}


def copy_portably(source: Path, prefix: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        destination.symlink_to(source.resolve().relative_to(source.parent, walk_up=True))
    elif is_elf(source):
        subprocess.run([*prefix.glob("bin/*-linux-gnu-strip"), "-p", "-o", destination, source], check=True)
    else:
        contents = source.read_bytes().replace(bytes(prefix), b"@INR_PREFIX@")
        destination.write_bytes(IMPORT_CHECK.sub(b"", contents))
        shutil.copystat(source, destination)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("prefix", "build_dir", "archive"):
        parser.add_argument(name, type=Path)
    parser.add_argument("inputs", nargs="*", type=Path, help="pictures, and folders of posed photographs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as staging, tarfile.open(arguments.archive, "w:xz") as archive:
        for path in needed_files(arguments.prefix, arguments.build_dir):
            copy_portably(path, arguments.prefix, staging / path.relative_to(arguments.prefix))
        archive.add(staging, ".")
        pictures = [path for path in arguments.inputs if not path.is_dir()] or default_pictures()
        for path in [*pictures, *filter(Path.is_dir, arguments.inputs)]:
            archive.add(path.resolve(), f"{'scenes' if path.is_dir() else 'pictures'}/{path.name}")
    print(f"{arguments.archive}: {arguments.archive.stat().st_size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
