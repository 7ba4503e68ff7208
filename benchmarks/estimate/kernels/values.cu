// Instructions whose time depends on the values that they are given.
__global__ void quotients(const float* x, float* y, int turns) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int turn = 1; turn <= turns; turn++) sum += x[i] / turn;
  y[i] = sum;
}

__global__ void peers(const int* keys, int* counts, int turns) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
  for (int turn = 0; turn < turns; turn++) count += __popc(__match_any_sync(0xffffffff, keys[i] + turn));
  counts[i] = count;
}
