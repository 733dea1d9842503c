#!/usr/bin/env bash
# Fits a photograph on a server of its own, and enlarges it 4x. Run it as `./run demo`.
set -euo pipefail

output_dir=$INR_BUILD_DIR/demo
data_dir=$(mktemp -d)
server_pid=
clean_up() {
  if [[ -n $server_pid ]] && kill "$server_pid" 2>/dev/null; then wait "$server_pid" || true; fi
  rm -rf "$data_dir"
}
trap clean_up EXIT

mkdir -p "$output_dir"
cp "$(python -c 'import skimage; print(skimage.data_dir)')/astronaut.png" "$output_dir/astronaut.png"

exec {server_output}< <(exec inrd --listen 127.0.0.1:0 --http-listen 127.0.0.1:0 --data-dir "$data_dir" \
  2>"$output_dir/inrd.log")
server_pid=$!
if ! read -r _ _ _ INR_SERVER _ <&"$server_output"; then
  echo "demo: inrd did not start: $(cat "$output_dir/inrd.log")" >&2
  exit 1
fi
export INR_SERVER

show_and_run() {
  echo "\$ $*"
  "$@"
}
cd "$output_dir"
echo "inrd is listening on $INR_SERVER"
show_and_run inr fit astronaut.png --name astronaut
show_and_run inr models get astronaut
show_and_run inr render astronaut --scale 4 -o astronaut-4x.png
echo
echo "The photograph:  $output_dir/astronaut.png"
echo "Enlarged 4x:     $output_dir/astronaut-4x.png"
