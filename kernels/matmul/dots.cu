// Each element of C is one dot product, which LANES neighbouring threads share. This is for matrices that would leave
// nearly all of any tile empty: a vector times a vector, or a large batch of tiny products.
#include "dependency.cuh"
#include "destination.cuh"
#include "row_reduce.cuh"

constexpr int THREADS = 256, LANES = 1;
constexpr int EACH = 4;  // the terms that a thread takes in one step along k

extern "C" __global__ void __launch_bounds__(THREADS)
dots(const Input* A, const Input* B, Output* C, const __grid_constant__ Workload work, long long a_down,
     long long a_along, long long b_down, long long b_along) {
  unsigned number = blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES, lane = threadIdx.x % LANES;
  WorkTile tile = work(min(number, work.count - 1));  // a tile is one element
  A += tile.matrix.a + tile.row * a_down, B += tile.matrix.b + tile.col * b_along;
  wait_for_previous_kernel();

  float sum = 0.0f;
  for (unsigned step = tile.first_step; step < tile.first_step + tile.steps; step++) {
    Input a[EACH] = {}, b[EACH] = {};
#pragma unroll
    for (int i = 0; i < EACH; i++)
      if (unsigned k = (step * EACH + i) * LANES + lane; k < work.K) a[i] = A[k * a_along], b[i] = B[k * b_down];
#pragma unroll
    for (int i = 0; i < EACH; i++) sum += float(a[i]) * float(b[i]);
  }
  sum = all_reduce<LANES>(sum, Sum());
  if (lane == 0 && number < work.count) Destination(work, C, tile.matrix.c).store<1>(tile.row, tile.col, &sum);
}
