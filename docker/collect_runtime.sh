#!/usr/bin/env bash
# Copies inrd, inr and the environment's libraries that they load under the folder ROOT. The libraries keep their
# paths, which the programs have built in. Run it as `./run exec docker/collect_runtime.sh ROOT`.
set -euo pipefail

root=$1
programs=("$INR_BUILD_DIR/bin/inrd" "$INR_BUILD_DIR/bin/inr")
install -D --target-directory "$root/usr/local/bin" "${programs[@]}"

mapfile -t linked < <(ldd "${programs[@]}" | awk -v cache="$INR_CACHE_DIR/" 'index($3, cache) == 1 { print $3 }' |
  xargs realpath --no-symlinks | sort -u)
# MKL picks its kernels for the CPU at run time, so ldd does not see them.
lib_dir=$(dirname "${linked[0]}")
cp --dereference --parents --target-directory "$root" "${linked[@]}" \
  "$lib_dir"/libmkl_{def,mc3,avx2,avx512}.so.? "$lib_dir"/libmkl_vml_*.so.?
