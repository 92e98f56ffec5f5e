#!/bin/sh
# Builds sampcov and the demo service, starts the service and attaches to it.
# Arguments go to `sampcov attach`, for example: targets/demo.sh -d 5s --no-tui
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
build=${CARGO_TARGET_DIR:-$root/target}

cargo build --release --locked --manifest-path "$root/Cargo.toml" --target-dir "$build"
"${CC:-cc}" -O2 -g -o "$build/demo" "$root/targets/demo.c"

"$build/demo" >/dev/null &
demo=$!
trap 'kill "$demo" 2>/dev/null' EXIT
trap 'exit 1' HUP TERM
# Ctrl-C is for sampcov, which then writes its outputs.
trap : INT

"$build/release/sampcov" attach "$demo" "$@"
