"""Measures the service beside compiled PyTorch and Lanczos, on the same cores. Exits with 1 if a target is missed."""

import argparse
import os
import re
import sys
from pathlib import Path

import torch

from tests.bench.pictures import default_pictures
from tests.bench.report import Report
from tests.bench.sections import SECTIONS, Bench
from tests.support.server import BIN_DIR, Server


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("pictures", nargs="*", type=Path, default=default_pictures(), help="8-bit colour photographs")
    parser.add_argument("--only", action="append", choices=SECTIONS, help="run just this section; may be repeated")
    arguments = parser.parse_args()
    names = arguments.only or [name for name in SECTIONS if name != "peer_settings"]

    cores = len(os.sched_getaffinity(0))
    torch.set_num_threads(cores)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{cores} cores of {processor[1] if processor else 'an unnamed processor'}, PyTorch {torch.__version__}")
    out = BIN_DIR.parent / "bench"
    out.mkdir(exist_ok=True)
    report = Report()
    with Server() as server:
        for name in names:
            SECTIONS[name](Bench(server, arguments.pictures, out, report))
    return 0 if report.summarize() else 1


if __name__ == "__main__":
    sys.exit(main())
