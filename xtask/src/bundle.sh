#!/bin/sh
# Written by `cargo xtask gpu-bundle`.
#   run            every GPU test and example; fails if one does
#   run races      only the races between threads, which `run` includes
#   run sanitize   every example under compute-sanitizer's memcheck
#   run bench      the benchmark, or the groups that follow; its last line is JSON
here=$(dirname "$0")
failed=
try() {
    name=$1
    shift
    echo "== $name"
    "$@" || failed="$failed $name"
}

case "${1:-}" in
"")
    try gpu-tests "$here/gpu-tests" --ignored --test-threads=1
    for example in @EXAMPLES@; do try "$example" "$here/$example"; done
    ;;
races) try races "$here/gpu-tests" --ignored --test-threads=1 --nocapture races:: ;;
sanitize)
    # The library learns a kernel's parameter count from a call that fails, so API errors are expected.
    for example in @EXAMPLES@; do
        try "$example" compute-sanitizer --tool memcheck --leak-check full --report-api-errors no --error-exitcode 1 "$here/$example"
    done
    ;;
bench) shift && exec "$here/bench" "$@" ;;
*)
    echo "usage: $0 [races | sanitize | bench]" >&2
    exit 2
    ;;
esac

if [ -n "$failed" ]; then
    echo "FAILED:$failed"
    exit 1
fi
echo "all passed"
