// Relocatable code, and code from before PDL. The tests read the files that nvcc 13.0 builds:
//
//   nvcc -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90] \
//       -dc linked.cu -o linked.o
//   ar rcD liblinked.a linked.o && rm linked.o

extern __device__ float elsewhere(float);

__device__ __noinline__ void wait() {
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
#endif
}

extern "C" __global__ void calls_late(float *out) {
    wait();
    *out = 1;
}

extern "C" __global__ void calls_early(float *out) {
    float value = elsewhere(1);
    wait();
    *out = value;
}
