// A thread for each element of a matrix, in a grid of one dimension. Blocks that share sectors lie a row apart.
__global__ void scatter(const float* x, float* y, int rows, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) y[i % cols * rows + i / cols] = x[i];
}

__global__ void gather(const float* x, float* y, int rows, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) y[i] = x[i % rows * cols + i / rows];
}

// The blocks that run together all add to the same few rows.
__global__ void row_sums(const float* x, float* y, int rows, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) atomicAdd(&y[i / cols], x[i]);
}
