// Every product on mma.sync. A warp has 16 own rows, so its P and dS become the next product's A without leaving its registers.
// In the keys' pass that means making S^T = K Q^T in the first place, which costs nothing: the two sides only change places.
#include "fragment_gradient.cuh"
#include "mma_tiles.cuh"

constexpr int OF_KEYS = 0;       // 1: a block keeps keys, and sums dK and dV. 0: it keeps queries, and sums dQ
constexpr int D = 64;            // the width, padded with zeros
constexpr int BM = 64, BN = 64;  // own rows, and other rows, in a tile
constexpr int THREADS = BM / 16 * 32;
constexpr int COLS = OF_KEYS && D > 128 ? 128 : D;  // a warp has no registers for more, so blockIdx.y chooses which
static_assert(BM % 16 == 0 && BN % 16 == 0, "tiles are made of 16×16 squares");
static_assert(8 * THREADS % D == 0 && BN * D % (8 * THREADS) == 0, "threads share loads evenly");
using Tour = Walk<OF_KEYS, BM, BN>;

struct Tiles {
  SwizzledTile<Input, BM, D> own_qk, own_ov;
  struct { SwizzledTile<Input, BN, D> qk, ov; } other[2];  // one is filled while the other is read
};

extern "C" __global__ void __launch_bounds__(THREADS) backward_mma(Attention call, Backward g) {
  extern __shared__ Tiles shared[];
  Tiles& tiles = shared[0];
  Tour walk = Tour::of_block(call);
  const Attention& p = walk.p;
  int first = threadIdx.x / 32 * 16, lane = threadIdx.x % 32, col0 = COLS < D ? blockIdx.y * COLS : 0, stage = 0;
  auto start = [](auto& tile, Rows<const Input> rows) { start_tile<THREADS>(tile, rows.first, rows.stride, rows.count, rows.width); };
  auto start_other = [&](int to, int head, int row) {
    start(tiles.other[to].qk, Tour::Other::qk(p, g, walk.batch, head, row));
    start(tiles.other[to].ov, Tour::Other::ov(p, g, walk.batch, head, row));
  };
  if (walk.steps > 0) {
    start(tiles.own_qk, Tour::Own::qk(p, g, walk.batch, walk.head, walk.row));
    start(tiles.own_ov, Tour::Own::ov(p, g, walk.batch, walk.head, walk.row));
    start_other(0, walk.first_head, walk.begin);
  }

  float d_qk[COLS / 2] = {}, d_v[COLS / 2] = {};
  walk.for_each_step([&](int head, int other0) {
    await_tiles();  // this stage has landed, and every warp has finished with the last
    auto& other = tiles.other[stage];
    stage ^= 1;
    if (!walk.ends_head(other0)) start_other(stage, head, other0 + BN);
    else if (!walk.is_last(head, other0)) start_other(stage, head + 1, walk.begin);

    float weights[BN / 2] = {}, ds[BN / 2] = {};
    add_dots(weights, tiles.own_qk, first, other.qk);  // S = Q K^T
    add_dots(ds, tiles.own_ov, first, other.ov);       // dP = dO V^T

    RowTerms terms = walk.terms(g, head);
    int query = OF_KEYS ? other0 : walk.row + first;
    to_weights(weights, QueryTerm<OF_KEYS>(terms.lse + query), walk, walk.row + first, head, other0);
    to_score_gradients(ds, weights, QueryTerm<OF_KEYS>(terms.delta + query));

    unsigned rounded[BN / 4];
    to_operand(rounded, ds);
    add_rows(d_qk, rounded, other.qk, col0);  // dQ += dS K, or dK += dS^T Q
    if constexpr (OF_KEYS) {
      to_operand(rounded, weights);
      add_rows(d_v, rounded, other.ov, col0);  // dV += P^T dO
    }
  });

  auto store = [&](Rows<Output> result, float (&acc)[COLS / 2], float scale) {
    finish_gradient(acc, scale, g);
#pragma unroll
    for (int i = 0; i < COLS / 2; i += 2) {
      int row = first + lane / 4 + i / 2 % 2 * 8, d = col0 + i / 4 * 8 + lane % 4 * 2;
      if (row < result.count && d < result.width) store_pair(&result.first[row * result.stride + d], acc[i], acc[i + 1]);
    }
  };
  store(walk.d_qk(g), d_qk, p.scale);
  if constexpr (OF_KEYS) store(walk.d_v(g), d_v, 1.0f);
}
