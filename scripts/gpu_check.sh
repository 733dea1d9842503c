#!/usr/bin/env bash
# Builds, tests and benchmarks the service within ten minutes, on a GPU host that has no network and only PyTorch's
# wheel, nvcc, g++, CMake and ninja. See docs/gpu-check.md.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
if [[ $# -lt 1 || $# -gt 2 || $1 == -* ]]; then
  echo "usage: scripts/gpu_check.sh LOG_FOLDER [BUNDLE]" >&2
  exit 2
fi
log_dir=$(realpath -m "$1")
bundle=$(realpath -m "${2:-$root/build/gpu-bundle.tar.xz}")
if [[ ! -f $bundle ]]; then
  echo "gpu_check: $bundle is missing; make it with ./run gpu-bundle" >&2
  exit 2
fi
INR_BUILD_DIR=$(realpath -m "${INR_BUILD_DIR:-$root/build-gpu-check}")
export INR_BUILD_DIR INR_REQUIRE_GPU=1 PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
prefix=$INR_BUILD_DIR/bundle

describe_host() {
  nvidia-smi || true
  nvcc --version
  "${CXX:-g++}" --version
  python3 -m pip show torch || true
}

unpack() {
  rm -rf "$prefix" && mkdir -p "$prefix"
  cmake -E chdir "$prefix" cmake -E tar xf "$bundle"
  grep -rlZF @INR_PREFIX@ "$prefix" | xargs -0 sed -i "s|@INR_PREFIX@|$prefix|g"
}

build() {
  local torch peers
  # The GPU is idle meanwhile, so PyTorch tunes the benchmark's peers undisturbed.
  PYTHONPATH=$root python3 -m tests.bench.gpu_sections "$prefix"/pictures/* &
  peers=$!
  torch=$(python3 -c 'from importlib.util import find_spec; print(find_spec("torch").submodule_search_locations[0])')
  # Only LibTorch's own headers: the wheel also has some of other libraries, in other versions than the bundle's.
  ln -s "$torch"/include/{ATen,c10,torch} "$prefix/include"
  # The tests in Python are not run here, so pytest need not exist.
  CUDAARCHS=${CUDAARCHS:-native} cmake -S "$root" -B "$INR_BUILD_DIR" -G Ninja -DINR_CUDA=ON -DPYTEST=pytest \
    -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_LIBRARY_PATH="$torch/lib" -DCMAKE_EXE_LINKER_FLAGS="-L$prefix/lib"
  cmake --build "$INR_BUILD_DIR" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target inrd inr query_bench kernel_bench engine_tests -- -k 0
  wait "$peers" || echo "The peers were not compiled ahead, so the benchmark does it."
}

# The emulator's fits take a minute, and need no GPU.
run_tests() {
  GTEST_FILTER='-Emulated/GpuFitTest.*' ctest --test-dir "$INR_BUILD_DIR" --label-regex engine --parallel 4 \
    --no-tests=error --verbose
}

sanitize() {
  # Only our own kernels are instrumented, and the API errors that LibTorch handles itself are not counted.
  local run=(compute-sanitizer --tool "$1" --error-exitcode 1 --report-api-errors no --kernel-name kns=3inr7kernels
    "$INR_BUILD_DIR/tests/bin/devices_test" --gtest_fail_if_no_test_selected) status=0
  # Without LibTorch's caching allocator each tensor is an allocation of its own, so that an overrun shows. But the
  # start-up check records a CUDA graph, which needs that allocator.
  [[ $1 != memcheck ]] || "${run[@]}" --gtest_filter='*Cuda*Kernel*StartUp*' || status=$?
  INR_SMALL_BATCHES=1 PYTORCH_NO_CUDA_MEMORY_CACHING=1 "${run[@]}" --gtest_filter='*Cuda*Kernel*:-*StartUp*'
  return "$status"
}

benchmark() {
  "$INR_BUILD_DIR/bin/kernel_bench"
  shopt -s nullglob
  local scenes=("$prefix"/scenes/*)
  PYTHONPATH=$root python3 -m tests.bench --device cuda "${scenes[@]/#/--scene=}" "$prefix"/pictures/*
}

export root bundle prefix
export -f describe_host unpack build run_tests sanitize benchmark
summary=()
failed=0

# step NAME SECONDS FUNCTION [ARGUMENT] logs to NAME.log, and notes the outcome.
step() {
  local name=$1 limit=$(($2 * ${INR_TIME_FACTOR:-1})) start=$SECONDS status=0 outcome=passed
  echo "== $name"
  timeout --kill-after 2 "$limit" bash -euo pipefail -c '"$@"' step "${@:3}" >"$log_dir/$name.log" 2>&1 || status=$?
  if ((status != 0)); then
    failed=1
    if ((SECONDS - start >= limit)); then outcome="OUT OF TIME"; else outcome=FAILED; fi
    tail -n 20 "$log_dir/$name.log" | cut -c1-200
  fi
  summary+=("$(printf '%-10s %-12s %4d s of %d' "$name" "$outcome" $((SECONDS - start)) "$limit")")
  return "$status"
}

mkdir -p "$log_dir"
rm -f "$log_dir/benchmark.log"
# The limits add up to under ten minutes.
if step host 10 describe_host && step unpack 25 unpack && step build 235 build; then
  step tests 60 run_tests || true
  step memcheck 45 sanitize memcheck || true
  step racecheck 35 sanitize racecheck || true
  step benchmark 180 benchmark || true
  sed -n '/^## Targets/,$p' "$log_dir/benchmark.log"
fi
printf '\n## Summary\n\n'
printf '%s\n' "${summary[@]}" "The logs are in $log_dir"
exit "$failed"
