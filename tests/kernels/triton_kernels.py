"""Writes the PTX and the cubins of a few Triton kernels into the folder that it is given. It needs no GPU."""

import pathlib
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def scaled_sum(x, y, out, factor, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + at, tl.load(x + at, at < n) * factor + tl.load(y + at, at < n), at < n)


@triton.jit
def normalise_rows(x, weights, out, width):
    columns = tl.arange(0, 512)
    scale = tl.load(weights + columns, columns < width)
    tl.extra.cuda.gdc_wait()
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, 0.0)
    tl.store(out + at, row * scale * tl.rsqrt(tl.sum(row * row) / width), columns < width)


@triton.jit
def product(a, b, out, depth):
    side, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 64):
        left = tl.load(a + side[:, None] * depth + start + side[None, :])
        total += tl.dot(left, tl.load(b + (start + side[:, None]) * 64 + side[None, :]))
    tl.atomic_add(out + side[:, None] * 64 + side[None, :], total)


for kernel, types in [
    (scaled_sum, "*fp32 *fp32 *fp32 fp32 i32"),
    (normalise_rows, "*fp32 *fp32 *fp32 i64"),
    (product, "*fp16 *fp16 *fp32 i32"),
]:
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types.split())))
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    path = pathlib.Path(sys.argv[1], f"triton_{kernel.__name__}")
    path.with_suffix(".ptx").write_text(compiled.asm["ptx"])
    path.with_suffix(".cubin").write_bytes(compiled.asm["cubin"])
