// The first launch of every backward pass. For each query it finds delta, the sum of dO × O, and puts L beside it.
#include "careful_gradient.cuh"
#include "dependency.cuh"

constexpr int CHUNK = 8;  // elements that a lane loads at once
constexpr int THREADS = 256;
constexpr int TEAM = 8;  // lanes that share a query
// L is a float. Past this size, its rounding would show in the weights that are made from it.
constexpr float LARGEST_LSE = sizeof(Input) == 2 ? 8192.0f : 1024.0f;

struct alignas(CHUNK * sizeof(Input)) Chunk {
  Input at[CHUNK];
};

// `dL` is null, or else the gradient of L itself.
struct Saved {
  const Input* O;
  const float* dL;
};

extern "C" __global__ void __launch_bounds__(THREADS, 4)
row_terms(Saved saved, Attention p, Backward g) {
  unsigned tiles = g.padded / (THREADS / TEAM), lane = threadIdx.x % 32;
  QueryTile t = p.tile(blockIdx.x / tiles, blockIdx.x % tiles * (THREADS / TEAM) + threadIdx.x / TEAM);
  wait_for_previous_kernel();
  if (blockIdx.x == 0 && threadIdx.x == 0) *g.suspect = false;

  bool inside = t.row < p.queries;
  float lse = inside ? p.lse[p.row_number(t.batch, t.head, t.row)] : minus_infinity(), delta = 0.0f;
  bool has_gradient = false;
  const Input *o = saved.O + p.o(t.batch, t.head, t.row), *d_o = g.dO + g.d_o(t.batch, t.head, t.row);
#pragma unroll 2
  for (int d = lane % TEAM * CHUNK; inside && d < p.value_width; d += TEAM * CHUNK) {
    Chunk a = *reinterpret_cast<const Chunk*>(o + d), b = *reinterpret_cast<const Chunk*>(d_o + d);
    for (int e = 0; e < CHUNK; e++) delta += float(a.at[e]) * float(b.at[e]), has_gradient |= float(b.at[e]) != 0.0f;
  }
  delta = team_sum<TEAM>(delta);

  // Under a tiny scale, a q·k may overflow although its score is small.
  bool sees = lse != minus_infinity(), tiny = p.scale != 0.0f && fabsf(p.scale) < 1e-33f;
  bool hard = sees && (tiny || !(fabsf(lse) <= LARGEST_LSE));
  // A query that is padding may have a huge number for every key in the mask. But its dO is zero, so it adds nothing.
  if constexpr (ADDS_MASK) {
    has_gradient = team_max<TEAM>(float(has_gradient)) != 0.0f || saved.dL;
    if (hard && lse < 0.0f && !has_gradient && delta == 0.0f) hard = sees = false, lse = minus_infinity();
  }
#pragma unroll 1
  for (unsigned left = __ballot_sync(~0u, hard && lane % TEAM == 0); left; left &= left - 1) {
    int first = __ffs(left) - 1;
    QueryTile query = {t.batch, t.head, t.kv_head, __shfl_sync(~0u, t.row, first)};
    float found = CarefulQuery{p.of_sequence(t.batch), g, query, int(lane)}.find_terms();
    if (lane == first) delta = found;
  }

  if (lane % TEAM == 0) {  // an infinite L gives weights of 0, and a NaN sends the row to the slow path
    RowTerms terms = g.terms(p, t.batch, t.head);
    if (saved.dL && inside) delta -= saved.dL[p.row_number(t.batch, t.head, t.row)];
    terms.lse[t.row] = hard ? NAN : sees ? lse * LSE_FACTOR : -lse;
    terms.delta[t.row] = sees ? delta : 0.0f;
  }
}
