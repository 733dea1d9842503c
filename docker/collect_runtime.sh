#!/usr/bin/env bash
# Copies inrd, inr and the environment's libraries that they load under the folder ROOT. The libraries keep their
# paths, which the programs have built in. Run it as `./run exec docker/collect_runtime.sh ROOT`.
set -euo pipefail

root=$1
programs=("$INR_BUILD_DIR/bin/inrd" "$INR_BUILD_DIR/bin/inr")
install -D --target-directory "$root/usr/local/bin" "${programs[@]}"

mapfile -t libraries < <(ldd "${programs[@]}" | awk -v cache="$INR_CACHE_DIR/" 'index($3, cache) == 1 { print $3 }')
lib_dir=$(realpath --no-symlinks "$(dirname "${libraries[0]}")")
# MKL picks its kernels for the CPU at run time, so ldd does not see them.
libraries+=("$lib_dir"/libmkl_{def,mc3,avx2,avx512}.so.? "$lib_dir"/libmkl_vml_*.so.?)

# Each file with all the links to it, because ldd lists a library under only one of the names that it is needed by.
for library in "${libraries[@]}"; do
  find -L "$lib_dir" -maxdepth 1 -samefile "$library"
done | sort -u | xargs cp --no-dereference --parents --target-directory "$root"
