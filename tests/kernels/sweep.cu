// Grid-stride kernels for the benchmark's sweep. Each reads `in` and writes `out`, for `len` values.

#define FOR_EACH(i) for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < len; i += gridDim.x * blockDim.x)

// Bound by memory.
extern "C" __global__ void scale(const float *in, float *out, unsigned len) {
    FOR_EACH(i) out[i] = in[i] * 0.5f + 1.0f;
}

// Bound by memory, with non-coherent loads that ptxas may issue ahead of the stores.
extern "C" __global__ void scale_restrict(const float *__restrict__ in, float *__restrict__ out, unsigned len) {
#pragma unroll 4
    FOR_EACH(i) out[i] = in[i] * 0.5f + 1.0f;
}

// Like `scale_restrict`, with no branch between a thread's values. `len` is a multiple of 16 for each thread.
extern "C" __global__ void scale_unrolled(const float *__restrict__ in, float *__restrict__ out, unsigned len) {
    unsigned threads = gridDim.x * blockDim.x;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < len; i += 16 * threads) {
#pragma unroll
        for (int j = 0; j < 16; j++) out[i + j * threads] = in[i + j * threads] * 0.5f + 1.0f;
    }
}

// Bound by arithmetic.
extern "C" __global__ void iterate(const float *in, float *out, unsigned len) {
    FOR_EACH(i) {
        float value = in[i];
#pragma unroll 16
        for (int round = 0; round < 256; round++) value = value * 0.999f + 0.5f;
        out[i] = value;
    }
}
