// A token's row of the table gets the sum of dy over every place where that token stands. Atomic additions would arrive in
// another order on each run. So a warp owns a row, looks through all the tokens for its own, and adds in their order.
#include "range_report.cuh"
#include "row_share.cuh"

#ifndef INDEX
#define INDEX int
#endif

constexpr int BATCH = 4;  // the tokens that a lane loads before it looks at any

extern "C" __global__ void __launch_bounds__(THREADS)
embedding_backward(const Input* dy, long long dy_stride, Output* dtable, long long dtable_stride, const INDEX* tokens,
                   long long V, int N, long long M, RangeReport* report) {
  long long row = my_row();  // LANES is 32
  if (row >= V) return;
  int lane = threadIdx.x % 32;
  if (row == 0)
    for (long long i = lane; i < M; i += 32) report->check(Quantity::TOKEN, tokens[i], 0, V - 1);

  for (int start = 0; start < N; start += TILE) {
    Share share(start, N);
    float acc[VALUES] = {};
    for (long long first = 0; first < M; first += 32 * BATCH) {
      bool is_mine[BATCH];
#pragma unroll
      for (int b = 0; b < BATCH; b++) is_mine[b] = first + 32 * b + lane < M && tokens[first + 32 * b + lane] == row;
#pragma unroll
      for (int b = 0; b < BATCH; b++)
        for (unsigned found = __ballot_sync(0xffffffff, is_mine[b]); found; found &= found - 1) {
          float v[VALUES];
          share.load(v, dy + (first + 32 * b + __ffs(found) - 1) * dy_stride, 0.0f);
#pragma unroll
          for (int i = 0; i < VALUES; i++) acc[i] += v[i];
        }
    }
    share.store(dtable + row * dtable_stride, [&](int i) { return acc[i]; });
  }
}
