// C = the float32 sums, which are dense, times the operands' tensor scales.
#include "tensor_scales.cuh"
#include "types.cuh"

constexpr int THREADS = 256;

extern "C" __global__ void __launch_bounds__(THREADS)
apply_scales(const float* sums, const __grid_constant__ TensorScales scales, Output* C, long long row_stride,
             long long col_stride, long long M, long long N) {
  long long i = (long long)blockIdx.x * THREADS + threadIdx.x;
  if (i < M * N) C[i / N * row_stride + i % N * col_stride] = TensorFactor(scales).times(sums[i]);
}
