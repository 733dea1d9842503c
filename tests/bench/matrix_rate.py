"""The best rate at which this machine multiplies matrices."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

Work = Callable[[], object]

# Rows, terms and columns: from one that fits a core's cache to one that fits none.
SHAPES = ((192, 256, 256), (1024, 256, 256), (4096, 256, 256), (1024, 1024, 1024), (2048, 2048, 2048))
TRIAL_SECONDS = 0.06


def has_bfloat16() -> bool:
    return "bf16" in Path("/proc/cpuinfo").read_text()


def calls_per_second(work: Work, seconds: float, trials: int = 2) -> float:
    """The best of some trials, each of `seconds` or one call, after a call that is not timed."""
    work()
    rates = []
    for _ in range(trials):
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds or not calls:
            work()
            calls += 1
        rates.append(calls / elapsed)
    return max(rates)


def _products(shape: tuple[int, int, int], dtype: torch.dtype) -> Iterator[tuple[str, Work]]:
    rows, terms, columns = shape
    x, weight = torch.randn(rows, terms, dtype=dtype), torch.randn(columns, terms, dtype=dtype)
    out = torch.empty(rows, columns, dtype=dtype)
    yield "torch.matmul", lambda: torch.matmul(x, weight.T, out=out)
    # In float32 that is MKL, which leaves AVX-512 unused on AMD's processors.
    if torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        yield "oneDNN", lambda: torch.ops.mkldnn._linear_pointwise(x, packed, None, "none", [], "")
    if dtype == torch.float32:
        yield "NumPy", lambda: x.numpy() @ weight.numpy().T


def _separate_rate(works: list[Work], calls: int) -> float:
    """Calls per second in all, when each thread has a product of its own and so never waits for another."""

    def repeat(work: Work) -> None:
        torch.set_num_threads(1)
        for _ in range(calls):
            work()

    with ThreadPoolExecutor(len(works)) as pool:
        rate = calls * len(works) * calls_per_second(lambda: list(pool.map(repeat, works)), 0)
    torch.set_num_threads(len(works))
    return rate


def best_rate(dtype: torch.dtype) -> tuple[float, str]:
    """FLOP/s on all cores, and what reached it."""
    cores, rates = torch.get_num_threads(), []
    for shape in SHAPES:
        copies = [dict(_products(shape, dtype)) for _ in range(cores)]
        for library, work in copies[0].items():
            rate = calls_per_second(work, TRIAL_SECONDS)
            calls = math.ceil(rate * TRIAL_SECONDS / cores)
            rate = max(rate, _separate_rate([copy[library] for copy in copies], calls))
            rates.append((2 * math.prod(shape) * rate, f"{library} at {'x'.join(map(str, shape))}"))
    return max(rates)
