#include "timed.cuh"

// Each round sums all values and then changes every value by that sum, so no block may go on until
// all have added their part. `sums` starts at zero. Arithmetic wraps.
extern "C" __global__ void reduce(unsigned *values, unsigned len, unsigned *sums, unsigned rounds, unsigned *arrivals) {
    unsigned block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    unsigned first = block * blockDim.x + threadIdx.x;
    unsigned stride = gridDim.x * gridDim.y * gridDim.z * blockDim.x;
    for (unsigned round = 0; round < rounds; round++) {
        unsigned part = 0;
        for (unsigned i = first; i < len; i += stride) part += values[i];
        part = __reduce_add_sync(~0u, part);
        if (threadIdx.x % warpSize == 0) atomicAdd(&sums[round], part);

        if (!grid_barrier(arrivals, round)) return;

        unsigned sum = *(volatile unsigned *)&sums[round];
        for (unsigned i = first; i < len; i += stride) values[i] = values[i] * 3 + (sum >> (i % 16));
    }
}
