// One kernel for each rule. The tests read the files that nvcc 13.0 builds from this one:
//
//   nvcc -arch=sm_90 -ptx -lineinfo kernels.cu -o kernels.ptx && sed -i "s|$PWD/||" kernels.ptx
//   ptxas -arch=sm_90 -lineinfo kernels.ptx -o kernels.cubin
//   nvcc -arch=sm_90 -ptx -G kernels.cu -o debug.ptx && sed -i "s|$PWD/*||" debug.ptx
//   nvcc -arch=sm_90 -fatbin -G -compress-mode=size -Xfatbin=-compress-all debug.ptx -o debug.fatbin
//   nvcc -gencode arch=compute_100,code=sm_100 -gencode arch=compute_120,code=sm_120 -fatbin \
//       -compress-mode=size -Xfatbin=-compress-all kernels.cu -o blackwell.fatbin

#define KERNEL extern "C" __global__ void

extern "C" __device__ int printf(const char *format, ...);
extern "C" __device__ void __assertfail(const char *, const char *, unsigned, const char *, size_t);

__device__ __forceinline__ void wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
__device__ __forceinline__ float load(const volatile float *from) { return *from; }
__device__ __noinline__ void wait_in_a_call() { wait(); }
__device__ __noinline__ float load_in_a_call(const float *from) { return load(from + threadIdx.x); }

KERNEL waits_first(float *data, float factor) {
    wait();
    *data *= factor;
}

KERNEL never_waits(const float *in, float *out) { *out = *in; }

KERNEL loads_first(const float *in, float *out) {
    float value = load(in);
    wait();
    *out = value;
}

KERNEL stores_first(float *out) {
    *out = 1;
    wait();
}

KERNEL one_warp_waits(float *out) {
    if (threadIdx.x < 32) wait();
    *out = 1;
}

// The PTX reads `in` after the wait, and ptxas moves that load above it.
KERNEL hoisted(const float *__restrict__ in, const float *__restrict__ weights, float *__restrict__ out) {
    __shared__ float table[256];
    table[threadIdx.x] = weights[threadIdx.x];
    __syncthreads();
    asm volatile("griddepcontrol.wait;");
    out[threadIdx.x] = in[threadIdx.x] * table[255 - threadIdx.x];
}

KERNEL sums_weights(const float *weights, float *out, long count, long stride) {
    float sum = 0;
#pragma unroll 2
    for (long i = threadIdx.x; i < count; i += blockDim.x) sum += load(weights + i * stride);
    wait();
    *out = sum;
}

KERNEL loads_either(const float *one, const float *other, float *out) {
    float value = load(threadIdx.x & 1 ? one : other);
    wait();
    *out = value;
}

KERNEL follows_a_pointer(const float *const *table, float *out) {
    float value = load(*table);
    wait();
    *out = value;
}

KERNEL callee_waits(float *out) {
    wait_in_a_call();
    *out = load_in_a_call(out);
}

KERNEL callee_loads(const float *in, float *out) {
    float value = load_in_a_call(in + blockIdx.x);
    wait();
    *out = value;
}

KERNEL calls_a_pointer(void (*function)()) {
    function();
    wait();
}

KERNEL prints_first(int value) {
    printf("%d", value);
    wait();
}

KERNEL asserts_first(float *out) {
    if (!out) __assertfail("out", "kernels.cu", 1, "asserts_first", 1);
    wait();
    *out = 1;
}

// ptxas makes a jump table of this.
KERNEL switches(float *out, int choice, float x) {
    switch (choice) {
        case 0: x = __sinf(x); break;
        case 1: x = __cosf(x); break;
        case 2: x *= x; break;
        case 3: x += 3; break;
        case 4: x = __expf(x); break;
        case 5: x = __logf(x); break;
    }
    wait();
    *out = x;
}

KERNEL stores_to_shared(int index) {
    __shared__ int table[8];
    asm volatile("st.u32 [%0], 1;" ::"l"(table + index) : "memory");
    wait();
}

struct __align__(64) TensorMap { char bytes[128]; };

KERNEL copies_a_tensor(int shared, const __grid_constant__ TensorMap map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
    asm volatile("cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {%0}], [%0];"
                 ::"r"(shared), "l"(&map));
    wait();
}

struct Large { char bytes[5000]; };

KERNEL __launch_bounds__(128, 1, 4) bounded(char small, Large large) {}
KERNEL __cluster_dims__(2, 1, 1) clustered() {}
KERNEL __block_size__((64, 2, 1), (2, 1, 1)) exact_block() {}

namespace ops {
template <typename T> __global__ void fill(T *out, T value) { *out = value; }
template __global__ void fill(float *, float);
}
