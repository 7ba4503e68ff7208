// `flash_decode` on the tensor cores. The heads that share a head of K give mma.sync its 16 rows, so the cache is read
// once for them all. Each warp takes keys of its own, through a ring of its own, and meets the others only at the end.
#include "dependency.cuh"
#include "fragment_softmax.cuh"
#include "key_share.cuh"
#include "mma_tiles.cuh"

constexpr int D = 64;     // the width, padded with zeros
constexpr int KEYS = 16;  // in a warp's tile
constexpr int THREADS = 128, STAGES = 3;
constexpr int PREFETCHED = 1;  // tiles that a warp asks L2 for before the last kernel has ended
constexpr int SMALL = 0;       // whether the grid leaves most SMs free, so that the next kernel may as well start at once
constexpr int ROWS = 16, WARPS = THREADS / 32;
static_assert(KEYS % 16 == 0 && THREADS % 32 == 0, "tiles are made of 16×16 squares, and a block of whole warps");
static_assert(STAGES >= 2, "one stage is filled while another is read");

using Tile = SwizzledTile<Input, KEYS, D>;

union WarpMemory {
  struct { Tile k, v; } stages[STAGES];
  struct { float m[ROWS], l[ROWS], out[ROWS][D + 8]; } found;
};

// Start bringing a tile as far as L2. That is safe even while an earlier kernel writes it, since L2 is where the writes go.
__device__ void prefetch_tile(const Input* from, long long stride, int rows, int width) {
#pragma unroll
  for (int i = threadIdx.x % 32 * 64; i < KEYS * D; i += 32 * 64)
    if (i / D < rows && i % D < width) asm volatile("prefetch.global.L2 [%0];" ::"l"(from + i / D * stride + i % D));
}

// The warps of `shares` neighbouring blocks take the tiles of keys in turn, which balances the load at any length.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
flash_grouped(const Input* Q, const Input* K, const Input* V, Output* O, Attention p, int shares, float* parts) {
  extern __shared__ WarpMemory shared[];
  KeyShare<D, ROWS, THREADS> share(p, shares);
  unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
  int begin = (share.number * WARPS + warp) * KEYS, stride = WARPS * shares * KEYS;
  QueryTile t = share.t, query[2];  // a lane has two rows
  for (int r = 0; r < 2; r++) query[r] = p.query(t, min(int(lane / 4 + 8 * r), share.rows - 1));
  Arrays arrays = {Q, K, V, O};
  K += p.k(t.batch, t.kv_head), V += p.v(t.batch, t.kv_head);
  auto& stages = shared[warp].stages;
  if (SMALL) let_next_kernel_start();
  if (p.window >= p.keys)  // otherwise the first key depends on the length, which may not have been written yet
    for (int key0 = begin, i = 0; i < PREFETCHED; i++, key0 += stride) {
      prefetch_tile(K + key0 * p.k.row, p.k.row, p.keys - key0, p.width);
      prefetch_tile(V + key0 * p.v.row, p.v.row, p.keys - key0, p.value_width);
    }
  wait_for_previous_kernel_only();

  unsigned q[D / 16][4];  // fragments of A
#pragma unroll
  for (int r = 0; r < 2; r++) {
    const Input* from = Q + p.q(t.batch, query[r].head, query[r].row) + lane % 4 * 2;
#pragma unroll
    for (int d = 0; d < D; d += 8) q[d / 16][d / 8 % 2 * 2 + r] = d < p.width ? *reinterpret_cast<const unsigned*>(from + d) : 0;
  }

  p = p.of_sequence(t.batch);
  begin += p.first_key(0);
  auto fetch = [&](int stage, int key0) {
    if (key0 < p.keys) {
      start_tile<32>(stages[stage].k, K + key0 * p.k.row, p.k.row, p.keys - key0, p.width);
      start_tile<32>(stages[stage].v, V + key0 * p.v.row, p.v.row, p.keys - key0, p.value_width);
    }
    cp_async_commit();
  };
#pragma unroll
  for (int stage = 0; stage < STAGES - 1; stage++) fetch(stage, begin + stage * stride);

  FragmentSoftmax softmax;
  float out[D / 2] = {};
  for (int key0 = begin, stage = 0; key0 < p.keys; key0 += stride, stage = stage == STAGES - 1 ? 0 : stage + 1) {
    __syncwarp();  // every lane has finished with the last stage
    fetch(stage == 0 ? STAGES - 1 : stage - 1, key0 + (STAGES - 1) * stride);
    cp_async_wait<STAGES - 1>();
    __syncwarp();  // and this one has landed

    auto& [k, v] = stages[stage];
    float scores[KEYS / 2] = {};
    unsigned b[4], weights[KEYS / 4];
#pragma unroll
    for (int d = 0; d < D; d += 16)
#pragma unroll
      for (int key = 0; key < KEYS; key += 16) {
        ldmatrix(b, k.at(key + lane / 16 * 8 + lane % 8, d + lane / 8 % 2 * 8));
        mma_square(&scores[key / 2], q[d / 16], b);
      }
#pragma unroll
    for (int i = 0; i < KEYS / 2; i++)
      scores[i] = p.masked(scores[i] * p.scale, query[i / 2 % 2], query[i / 2 % 2].row, key0 + i / 4 * 8 + lane % 4 * 2 + i % 2);

    softmax.weigh(scores, p.unit);
    softmax.rescale(out);
    to_operand(weights, scores);
    add_rows(out, weights, v);
  }

  if (!SMALL) let_next_kernel_start();
  cp_async_wait<0>();
  __syncwarp();
  auto& found = shared[warp].found;
#pragma unroll
  for (int r = 0; r < 2; r++) {
    float l = team_sum<4>(softmax.l[r]);
    if (lane % 4 == 0) found.m[lane / 4 + 8 * r] = softmax.m[r], found.l[lane / 4 + 8 * r] = l;
  }
#pragma unroll
  for (int i = 0; i < D / 2; i++) found.out[lane / 4 + i / 2 % 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2] = out[i];
  __syncthreads();
  if (CLUSTERED) parts = reinterpret_cast<float*>(&shared[WARPS]);
  share.finish<WARPS>(arrays, p, parts, [&](int r, int col, int n) {
    auto& [m, l, out] = shared[n].found;
    return Part{m[r], l[r], reinterpret_cast<float4&>(out[r][col])};
  });
}
