// C = the float32 sums, which are dense, times the operands' tensor scales.
#include "tensor_scales.cuh"
#include "types.cuh"

constexpr int THREADS = 256, EACH = 8;

extern "C" __global__ void __launch_bounds__(THREADS)
apply_scales(const float* sums, const __grid_constant__ TensorScales scales, Output* C, long long row_stride,
             long long col_stride, long long M, long long N) {
  long long first = (long long)blockIdx.x * EACH * THREADS + threadIdx.x;
  float held[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++) held[i] = sums[min(first + i * THREADS, M * N - 1)];
  TensorFactor factor(scales);
  long long row = first / N;
  unsigned col = first % N;
#pragma unroll
  for (int i = 0; i < EACH; i++, col += THREADS) {
    if (col >= N) row += col / unsigned(N), col %= unsigned(N);
    if (row < M) C[row * row_stride + col * col_stride] = factor.times(held[i]);
  }
}
