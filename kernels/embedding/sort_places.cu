// A counting sort of the places 0 to M - 1 by their tokens. Token t's places are left in rising order, from
// `places[starts[t]]` up to `places[starts[t + 1]]`. A block sorts SPAN tokens, and each warp reads its own run of the places.
// Every block reads every place, which is too much for a large table. So then a COARSE launch sorts by token / SPAN,
// and in a FINE launch each block reads only the places that were left for it.
// A small table has too few blocks. So then the grid's y cuts the places into parts, which a launch with COUNTS first counts.
#include "dependency.cuh"
#include "range_report.cuh"

#ifndef INDEX
#define INDEX int
#endif

constexpr int THREADS = 1024, SPAN = 256;
constexpr int COARSE = 0, FINE = 0, COUNTS = 0;
constexpr int WARPS = THREADS / 32;
constexpr int BATCH = 8;  // the tokens that a lane loads before it looks at any

extern "C" __global__ void __launch_bounds__(THREADS)
sort_places(const INDEX* tokens, int* starts, int* places, long long V, long long keys, int M, const int* coarse_starts,
            const int* coarse_places, int* counts_of_parts, RangeReport* report) {
  __shared__ int next[WARPS][SPAN];  // how many of each token a warp has; and later, where its next one goes
  __shared__ int totals[SPAN / 32], earlier;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  long long lowest = 1ll * blockIdx.x * SPAN;
  for (int i = lane; i < SPAN; i += 32) next[warp][i] = 0;
  if (threadIdx.x == 0) earlier = 0;
  __syncthreads();
  wait_for_previous_kernel();
  unsigned in_part = (M - 1) / gridDim.y + 1, begin = FINE ? coarse_starts[blockIdx.x] : blockIdx.y * in_part;
  unsigned count = FINE ? coarse_starts[blockIdx.x + 1] - begin : min(in_part, M - begin);

  // Call `visit(place, token)` with the whole warp. The token counts from `lowest`. It is SPAN if it is past the block's, or is none.
  auto for_each = [&](auto visit) {
    unsigned run = (count + THREADS - 1) / THREADS * 32, end = min((warp + 1) * run, count);
    for (unsigned first = warp * run; first < end; first += 32 * BATCH) {
      unsigned place[BATCH];
      long long token[BATCH];
#pragma unroll
      for (int b = 0; b < BATCH; b++) {
        place[b] = begin + min(first + 32 * b + lane, end - 1);
        if (FINE) place[b] = coarse_places[place[b]];
        token[b] = tokens[place[b]];
      }
#pragma unroll
      for (int b = 0; b < BATCH; b++) {
        bool counts = report->check(Quantity::TOKEN, token[b], 0, V - 1) && first + 32 * b + lane < end;
        if (COARSE) token[b] /= SPAN;
        visit(place[b], !counts || token[b] >= lowest + SPAN ? SPAN : token[b] < lowest ? -1 : int(token[b] - lowest));
      }
    }
  };

  int lower = 0;
  for_each([&](int, int token) {
    if (token < 0) lower++;
    else if (token < SPAN) atomicAdd(&next[warp][token], 1);
  });
  atomicAdd(&earlier, lower);
  __syncthreads();

  int token = threadIdx.x, total = 0, start = (FINE ? begin : 0) + earlier, in_earlier_parts = 0;
  auto of_part = [&](unsigned part) { return counts_of_parts + (blockIdx.x * gridDim.y + part) * (SPAN + 1); };
  if (token < SPAN)
    for (int w = 0; w < WARPS; w++) total += next[w][token];
  if constexpr (COUNTS) {
    if (token <= SPAN) of_part(blockIdx.y)[token] = token < SPAN ? total : earlier;
    return;
  }
  if (token < SPAN) {
    if (gridDim.y > 1) {
      total = start = 0;
#pragma unroll 8
      for (unsigned part = 0; part < gridDim.y; part++) {
        int found = of_part(part)[token];
        total += found, start += of_part(part)[SPAN], in_earlier_parts += part < blockIdx.y ? found : 0;
      }
    }
    int so_far = total;  // in this warp
    for (int distance = 1; distance < 32; distance *= 2)
      if (int below = __shfl_up_sync(~0u, so_far, distance); lane >= distance) so_far += below;
    start += so_far - total;
    if (lane == 31) totals[warp] = so_far;
  }
  __syncthreads();
  if (token < SPAN) {
    for (int w = 0; w < warp; w++) start += totals[w];
    if (lowest + token <= keys && blockIdx.y == 0) starts[lowest + token] = start;
    start += in_earlier_parts;
    for (int w = 0; w < WARPS; w++) start += next[w][token], next[w][token] = start - next[w][token];
  }
  __syncthreads();

  for_each([&](int place, int token) {
    bool is_ours = token >= 0 && token < SPAN;
    unsigned ours = __ballot_sync(~0u, is_ours);
    if (is_ours) {
      unsigned same = __match_any_sync(ours, token);
      int at = next[warp][token] + __popc(same & ((1u << lane) - 1));
      places[at] = place;
      __syncwarp(ours);
      if (same >> lane == 1) next[warp][token] = at + 1;
    }
    __syncwarp();
  });
}
