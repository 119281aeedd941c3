#include <cooperative_groups.h>

// Each block writes down what it saw: its number from 1, its cluster's shape, and whether it has
// the grid group that a cooperative launch promises.
extern "C" __global__ void report(unsigned *seen) {
    if (threadIdx.x != 0) return;
    cudaGridDependencySynchronize();
    dim3 cluster = cooperative_groups::this_cluster().dim_blocks();
    unsigned *row = seen + 5 * blockIdx.x;
    row[0] = blockIdx.x + 1;
    row[1] = cluster.x;
    row[2] = cluster.y;
    row[3] = cluster.z;
    row[4] = cooperative_groups::this_grid().is_valid();
}
