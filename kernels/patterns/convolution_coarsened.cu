// Each thread computes a patch of pixels, four wide, and so uses each value from shared memory many times.
#include "fours.cuh"

constexpr int RADIUS = 3, SIDE = 2 * RADIUS + 1;
constexpr int PATCH_ROWS = 8;
constexpr int WARPS = 4;
constexpr int ROWS = WARPS * PATCH_ROWS, COLS = 32 * 4;

__constant__ float weights[SIDE][SIDE];

__global__ void convolution_coarsened(const float* x, float* y, int H, int W) {
  constexpr int HIGH = ROWS + 2 * RADIUS, WIDE = 32 + 2;  // in fours: the halo takes a whole one on each side
  __shared__ Four<float> tile[HIGH][WIDE];
  int top = blockIdx.y * ROWS, left = blockIdx.x * COLS, ty = threadIdx.y, tx = threadIdx.x;
  constexpr int LOADS = (HIGH * WIDE - 1) / (WARPS * 32) + 1;
  Four<float> loaded[LOADS];  // all are asked for before any is waited for
#pragma unroll
  for (int k = 0, n = ty * 32 + tx; k < LOADS; k++, n += WARPS * 32) {
    int r = top - RADIUS + n / WIDE;
    loaded[k] = load_four(x + r * W, left - 4 + n % WIDE * 4, r >= 0 && r < H && n < HIGH * WIDE ? W : 0);
  }
#pragma unroll
  for (int k = 0, n = ty * 32 + tx; k < LOADS; k++, n += WARPS * 32)
    if (n < HIGH * WIDE) tile[n / WIDE][n % WIDE] = loaded[k];
  __syncthreads();

  Four<float> acc[PATCH_ROWS] = {};
#pragma unroll
  for (int r = 0; r < PATCH_ROWS + 2 * RADIUS; r++) {  // each row that the patch needs is read once
    const Four<float>* from = &tile[ty * PATCH_ROWS + r][tx];
    Four<float> near[3] = {from[0], from[1], from[2]};
#pragma unroll
    for (int out = 0; out < PATCH_ROWS; out++) {
      if (r < out || r >= out + SIDE) continue;
      for (int j = 0; j < SIDE; j++)
        for (int c = 0, at = 4 - RADIUS + j; c < 4; c++, at++)
          acc[out].at[c] += near[at / 4].at[at % 4] * weights[r - out][j];
    }
  }
#pragma unroll
  for (int out = 0, row = top + ty * PATCH_ROWS; out < PATCH_ROWS; out++, row++)
    if (row < H) store_four(y + row * W, left + 4 * tx, W, acc[out]);
}

extern "C" void solve(const float* x, const float* filter, float* y, int H, int W) {
  cudaMemcpyToSymbolAsync(weights, filter, sizeof(weights), 0, cudaMemcpyDeviceToDevice);
  convolution_coarsened<<<dim3((W + COLS - 1) / COLS, (H + ROWS - 1) / ROWS), dim3(32, WARPS)>>>(x, y, H, W);
}
