// A thread for each element of a matrix, in a grid of one dimension. Blocks that share sectors lie a row apart.
__global__ void scatter(const float* x, float* y, int rows, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) y[i % cols * rows + i / cols] = x[i];
}

__global__ void gather(const float* x, float* y, int rows, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) y[i] = x[i % rows * cols + i / rows];
}
