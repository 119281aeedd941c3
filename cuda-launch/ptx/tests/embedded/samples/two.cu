// The source of the binaries in this folder. They were built here with nvcc 13.0.88, where BOTH is
// `-gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_90a,code=compute_90a`:
//
//   nvcc BOTH -fatbin two.cu -o uncompressed.fatbin --no-compress
//   nvcc BOTH -fatbin two.cu -o lz4.fatbin -Xfatbin -compress-all --compress-mode=speed -Xptxas -fmad=false
//   nvcc BOTH -fatbin two.cu -o zstd.fatbin -Xfatbin -compress-all --fmad=false
//   nvcc -arch=sm_90 -ptx two.cu -o two.ptx
//   ptxas -arch sm_90 -c -fmad false two.ptx -o part.cubin && nvlink -arch sm_90 part.cubin -o linked.cubin
//
// and with ptxas 12.4.131, after the `.version` of a copy of two.ptx was lowered to 8.0:
//
//   ptxas -arch sm_90 copy.ptx -o old.cubin

extern "C" __global__ void scale(float *x, float a) { x[threadIdx.x] = x[threadIdx.x] * a + 1.0f; }

extern "C" __global__ void clear(int *x) { x[threadIdx.x] = 0; }
