"""Measures the service beside its peers, on the same cores or the same GPU. Exits with 1 if a target is missed."""

import argparse
import os
import re
import sys
from pathlib import Path

import torch

from tests.bench import gpu_sections
from tests.bench.dense_sections import ARCHITECTURES, DENSE_SECTIONS
from tests.bench.paper_sections import PAPER_SECTIONS
from tests.bench.pictures import default_pictures
from tests.bench.report import Report
from tests.bench.scene_sections import SCENE_SECTIONS, gpu_scenes, scene_levels
from tests.bench.sections import SECTIONS, Bench
from tests.support.server import BIN_DIR, Server

CPU_SECTIONS = SECTIONS | DENSE_SECTIONS | PAPER_SECTIONS | {"scene_levels": scene_levels}
GPU_SECTIONS = gpu_sections.GPU_SECTIONS | {"gpu_scenes": gpu_scenes}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path, default=default_pictures(), help="8-bit colour photographs")
    parser.add_argument(
        "--device",
        choices=("cpu", "cuda"),
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="whose sections to run (default: %(default)s); on the CPU, gpu_ sections are only rehearsed",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=CPU_SECTIONS | GPU_SECTIONS | SCENE_SECTIONS,
        help="run just this section; may be repeated",
    )
    parser.add_argument(
        "--arch",
        action="append",
        default=[],
        choices=ARCHITECTURES,
        help="limit the dense_ sections to this; may be repeated",
    )
    parser.add_argument(
        "--scene",
        action="append",
        default=[],
        type=Path,
        help="a folder of posed photographs, for the sections on scenes; may be repeated",
    )
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: PyTorch finds no GPU")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    on_gpu = arguments.device == "cuda"
    usual = [name for name in (GPU_SECTIONS if on_gpu else CPU_SECTIONS) if not re.search("peer_settings|paper_", name)]
    names = arguments.only or usual

    cores = len(os.sched_getaffinity(0))
    torch.set_num_threads(cores)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{cores} cores of {processor[1] if processor else 'an unnamed processor'}, PyTorch {torch.__version__}")
    if on_gpu:
        print(torch.cuda.get_device_name())
    elif GPU_SECTIONS.keys() & names:
        print("The gpu_ sections are rehearsed on the CPU at a tiny size. Their figures and verdicts mean nothing.")
    out = BIN_DIR.parent / "bench"
    out.mkdir(exist_ok=True)
    report = Report()
    for sections, device in (
        (CPU_SECTIONS, "cpu"),
        (GPU_SECTIONS, arguments.device),
        (SCENE_SECTIONS, arguments.device),
    ):
        if chosen := [sections[name] for name in names if name in sections]:
            with Server("--device", device) as server:
                bench = Bench(server, device, arguments.pictures, out, report, arguments.arch, arguments.scene)
                for section in chosen:
                    section(bench)
                if sections is GPU_SECTIONS:
                    gpu_sections.check_kernels(bench)
    return 0 if report.summarize() else 1


if __name__ == "__main__":
    sys.exit(main())
