// dx = y * (dy - sum(y * dy)), along each row.
// A few long rows would leave most of the GPU idle. Then gridDim.y blocks share each, and take its tiles in turn.
#include "dependency.cuh"
#include "row_reduce.cuh"
#include "row_share.cuh"

constexpr int PASS = 0;  // for shared rows: 1 leaves each block's part of the sum in `parts`, and 2 finishes

extern "C" __global__ void __launch_bounds__(THREADS)
softmax_backward(const Input* y, long long y_stride, const Input* dy, long long dy_stride, Input* dx,
                 long long dx_stride, long long M, int N, float* parts) {
  wait_for_previous_kernel();
  long long row = my_row();
  int length = row < M ? N : 0;
  y += row * y_stride, dy += row * dy_stride, dx += row * dx_stride, parts += row * gridDim.y;
  unsigned first = PASS ? blockIdx.y * TILE : 0, stride = PASS ? gridDim.y * TILE : TILE;

  float p[VALUES], g[VALUES], dot = 0.0f;
  if (PASS == 2 && threadIdx.x < gridDim.y) dot = parts[threadIdx.x];
  for (unsigned start = first; PASS != 2 && start < N; start += stride) {
    Share share(start, length);
    share.load(p, y, 0.0f), share.load(g, dy, 0.0f);
    float of_tile = 0.0f;
#pragma unroll
    for (int i = 0; i < VALUES; i++) of_tile += p[i] * g[i];
    dot += of_tile;
  }
  dot = all_reduce<LANES>(dot, Sum());
  if (PASS == 1 && threadIdx.x == 0) parts[blockIdx.y] = dot;

  for (unsigned start = first; PASS != 1 && start < N; start += stride) {
    Share share(start, length);
    if (PASS || N > TILE) share.load(p, y, 0.0f), share.load(g, dy, 0.0f);  // or they are still in registers
    // In halves, because g - dot may overflow where the product does not.
    share.store(dx, [&](int i) { return 2.0f * p[i] * (0.5f * g[i] - 0.5f * dot); });
  }
}
