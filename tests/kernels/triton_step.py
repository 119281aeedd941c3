"""Writes the PTX of the benchmark's Triton kernels into the folder that it is given. It needs no GPU."""

import pathlib
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def norm(out, x):
    at = tl.arange(0, 1024)
    row = tl.load(x + at)
    tl.store(out + at, row * tl.rsqrt(tl.sum(row * row) / 1024 + 1e-5))


@triton.jit
def matvec(out, x, matrix, columns):
    rows = tl.program_id(0) * 4 + tl.arange(0, 4)
    total = tl.zeros((4, 1024), tl.float32)
    for start in range(0, columns, 1024):
        at = start + tl.arange(0, 1024)
        total += tl.load(matrix + rows[:, None] * columns + at[None, :]) * tl.load(x + at)[None, :]
    tl.store(out + rows, tl.sum(total, 1))


@triton.jit
def gated(up, gate):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    x = tl.load(gate + at)
    tl.store(up + at, tl.load(up + at) * x * tl.sigmoid(x))


@triton.jit
def add(total, term):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(total + at, tl.load(total + at) + tl.load(term + at))


for kernel, types in [
    (norm, "*fp32 *fp32"),
    (matvec, "*fp32 *fp32 *fp16 i32"),
    (gated, "*fp32 *fp32"),
    (add, "*fp32 *fp32"),
]:
    # Triton learns this from the arguments when it launches a kernel itself.
    aligned = {(at,): [["tt.divisibility", 16]] for at in range(len(kernel.arg_names))}
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types.split())), attrs=aligned)
    # A CUDA 13.0 driver reads no later version.
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32), options={"ptx_version": 90})
    assert compiled.metadata.shared <= 4096, f"{kernel.__name__} needs {compiled.metadata.shared} bytes"
    pathlib.Path(sys.argv[1], f"triton_{kernel.__name__}.ptx").write_text(compiled.asm["ptx"])
