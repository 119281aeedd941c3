// Kernels whose order with another does not show in which buffers their arguments point into.
// Each writes one word for each thread, and is slow so that a lost edge shows.
#include "../../cuda-launch/examples/kernels/timed.cuh"

__device__ unsigned late() {
    spin_for(200000);
    return 7;
}

extern "C" __global__ void read_into(unsigned *to, const unsigned *from) { to[threadIdx.x] = from[threadIdx.x]; }

extern "C" __global__ void below(unsigned *end) { *(end - 1 - threadIdx.x) = late(); }

extern "C" __global__ void below_with_begin(const unsigned *begin, unsigned *end) { *(end - 1 - threadIdx.x) = late() + *begin; }

extern "C" __global__ void above(unsigned *before) { before[1 + threadIdx.x] = late(); }

extern "C" __global__ void by_distance(unsigned *other, long long words) { other[words + threadIdx.x] = late(); }

extern "C" __global__ void by_listed_distance(unsigned *other, const long long *words) { other[*words + threadIdx.x] = late(); }

extern "C" __global__ void by_listed_pointer(unsigned *const *table) { (*table)[threadIdx.x] = late(); }

extern "C" __global__ void raise_by_atomic(unsigned *flag) {
    __threadfence();
    atomicExch(flag, 1);
}

extern "C" __global__ void raise_by_store(unsigned *flag) { *flag = 1; }
