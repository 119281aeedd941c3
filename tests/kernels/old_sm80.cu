// Compiled for an architecture that has no way to wait for a producer.
extern "C" __global__ void old() {}
