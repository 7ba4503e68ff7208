// Add up a gradient whose terms were shared out among blocks. `shares` is (batch, heads × count, rows, width), with no gaps.
#include "dependency.cuh"
#include "gradient.cuh"

constexpr int THREADS = 256;

struct alignas(16) Eight {
  Output at[8];
};

extern "C" __global__ void __launch_bounds__(THREADS)
sum_shares(const Eight* shares, int count, Output* sums, Strides to, int batches, int heads, int rows, int width, Backward g) {
  unsigned across = width / 8, in_head = rows * across, i = blockIdx.x * THREADS + threadIdx.x, head = i / in_head;
  wait_for_previous_kernel();
  if (head >= batches * heads) return;
  float sum[8] = {};
#pragma unroll 4
  for (int n = 0; n < count; n++) {
    Eight share = shares[(head * count + n) * in_head + i % in_head];
    for (int e = 0; e < 8; e++) sum[e] += float(share.at[e]);
  }
  if (any_suspect(sum)) *g.suspect = true;  // a share may have overflowed when it was rounded
  Eight rounded;
  for (int e = 0; e < 8; e++) rounded.at[e] = Output(sum[e]);
  reinterpret_cast<Eight*>(sums + to(head / heads, head % heads, i % in_head / across))[i % across] = rounded;
}
