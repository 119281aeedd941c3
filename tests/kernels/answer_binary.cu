extern "C" __global__ void answer(unsigned *out) { *out = 42; }
