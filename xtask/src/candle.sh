#!/bin/sh
# Written by `cargo xtask candle-bundle`.
#   run                      the benchmark; its last line is JSON
#   run bench [MODEL...]     the benchmark of some models
#   run verify [MODEL...]    compares the logits with eager candle's
#   run generate ...         generates text; see `run generate --help`
#   run sanitize [MODEL...]  a short generation under compute-sanitizer's memcheck
set -eu
here=$(dirname "$0")

# The program reads its own file for PTX, so the file stays until the program has ended.
unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
trap 'exit 1' HUP INT TERM
program=$unpacked/candle-generate
gzip -dc "$here/candle-generate.gz" >"$program"
chmod +x "$program"

# cuBLAS, cuRAND, NVRTC and the CUDA runtime come from a toolkit, or else from NVIDIA's wheels.
toolkit=${CUDA_HOME:-/usr/local/cuda}
wheels=$(python3 -c 'import nvidia; print(*(p + "/cu13/lib" for p in nvidia.__path__), sep=":")' 2>/dev/null) || wheels=
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64${wheels:+:$wheels}"
export PATH="$PATH:$toolkit/bin"

case "${1:-}" in
"") "$program" bench ;;
sanitize)
    shift
    [ $# -gt 0 ] || set -- small bf16
    failed=
    for model in "$@"; do
        echo "== $model"
        # The library learns a kernel's parameter count from a call that fails, so API errors are
        # expected. Leaks are not checked, because candle never frees its scratch buffers.
        compute-sanitizer --tool memcheck --report-api-errors no --error-exitcode 1 \
            "$program" generate --seeded "$model" --tokens 16 || failed="$failed $model"
    done
    if [ -n "$failed" ]; then
        echo "FAILED:$failed"
        exit 1
    fi
    echo "all passed"
    ;;
*) "$program" "$@" ;;
esac
