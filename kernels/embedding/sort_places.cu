// A counting sort of the places 0 to M - 1 by their tokens. Token t's places are left in rising order, from
// `places[starts[t]]` up to `places[starts[t + 1]]`. A block sorts SPAN tokens, and each warp reads its own run of the places.
// Every block reads every place, which is too much for a large table. So then a COARSE launch sorts by token / SPAN,
// and in a FINE launch each block reads only the places that were left for it.
#include "dependency.cuh"
#include "range_report.cuh"

#ifndef INDEX
#define INDEX int
#endif

constexpr int THREADS = 1024, SPAN = 256;
constexpr int COARSE = 0, FINE = 0;
constexpr int WARPS = THREADS / 32;
constexpr int BATCH = 8;  // the tokens that a lane loads before it looks at any

extern "C" __global__ void __launch_bounds__(THREADS)
sort_places(const INDEX* tokens, int* starts, int* places, long long V, long long keys, int M, const int* coarse_starts,
            const int* coarse_places, RangeReport* report) {
  __shared__ int next[WARPS][SPAN];  // how many of each token a warp has; and later, where its next one goes
  __shared__ int totals[SPAN], earlier;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  long long lowest = 1ll * blockIdx.x * SPAN;
  for (int i = lane; i < SPAN; i += 32) next[warp][i] = 0;
  if (threadIdx.x == 0) earlier = 0;
  __syncthreads();
  wait_for_previous_kernel();
  unsigned begin = FINE ? coarse_starts[blockIdx.x] : 0, count = (FINE ? coarse_starts[blockIdx.x + 1] : M) - begin;

  // Call `visit(place, token)` with the whole warp. The token counts from `lowest`. It is SPAN if it is past the block's, or is none.
  auto for_each = [&](auto visit) {
    unsigned run = (count + THREADS - 1) / THREADS * 32, end = min((warp + 1) * run, count);
    for (unsigned first = warp * run; first < end; first += 32 * BATCH) {
      unsigned place[BATCH];
      long long token[BATCH];
#pragma unroll
      for (int b = 0; b < BATCH; b++) {
        place[b] = min(first + 32 * b + lane, end - 1);
        if (FINE) place[b] = coarse_places[begin + place[b]];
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

  int token = threadIdx.x, total = 0;
  if (token < SPAN) {
    for (int w = 0; w < WARPS; w++) total += next[w][token];
    totals[token] = total;
  }
  __syncthreads();
  if (token < SPAN) {
    int start = begin + earlier;
    for (int t = 0; t < token; t++) start += totals[t];
    if (lowest + token <= keys) starts[lowest + token] = start;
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
