// No element of P is stored. Each tile of it is made again from the saved L, used, and forgotten. That takes no running maximum,
// since L is already that of the whole row. It is done twice: once for dK and dV, and once for dQ.
#include "float_tiles.cuh"
#include "gradient.cuh"

constexpr int OF_KEYS = 0;       // 1: a block keeps keys, and sums dK and dV. 0: it keeps queries, and sums dQ
constexpr int D = 64;            // the width, padded with zeros
constexpr int BM = 32, BN = 32;  // own rows, and other rows, in a tile
constexpr int TM = 2;            // own rows that a team of lanes shares
constexpr int TEAM = 8;          // lanes in a team
constexpr int THREADS = BM / TM * TEAM, TN = BN / TEAM, TD = D / TEAM;
static_assert(BM % TM == 0 && THREADS % 32 == 0 && BN % TEAM == 0 && TD % 4 == 0, "teams must fill the tiles");
using Tour = Walk<OF_KEYS, BM, BN>;

struct alignas(16) Tiles {
  float own_qk[BM][D + 4], own_ov[BM][D + 4], other_qk[BN][D + 4], other_ov[BN][D + 4];
  float weights[BM][BN + 4], ds[BM][BN + 4];
};

extern "C" __global__ void __launch_bounds__(THREADS) backward_flash(Attention call, Backward g) {
  extern __shared__ Tiles shared[];
  Tiles& tiles = shared[0];
  Tour walk = Tour::of_block(call);
  const Attention& p = walk.p;
  int first = threadIdx.x / TEAM * TM, lane = threadIdx.x % TEAM;  // the team's first row; this lane's place in it
  auto load = [](auto& tile, Rows<const Input> rows) { load_tile<THREADS>(tile, rows.first, rows.stride, rows.count, rows.width); };
  if (walk.steps > 0) {
    load(tiles.own_qk, Tour::Own::qk(p, g, walk.batch, walk.head, walk.row));
    load(tiles.own_ov, Tour::Own::ov(p, g, walk.batch, walk.head, walk.row));
  }

  float d_qk[TM][TD] = {}, d_v[TM][TD] = {};
  walk.for_each_step([&](int head, int other0) {
    load(tiles.other_qk, Tour::Other::qk(p, g, walk.batch, head, other0));
    load(tiles.other_ov, Tour::Other::ov(p, g, walk.batch, head, other0));
    __syncthreads();

    float dots[TM][TN] = {}, dp[TM][TN] = {};
    add_dots<TEAM>(dots, &tiles.own_qk[first], tiles.other_qk, p.width);      // S = Q K^T
    add_dots<TEAM>(dp, &tiles.own_ov[first], tiles.other_ov, p.value_width);  // dP = dO V^T

    RowTerms terms = walk.terms(g, head);
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
      for (int j = 0; j < TN; j++) {
        int own = walk.row + first + i, other = other0 + lane + j * TEAM, query = OF_KEYS ? other : own;
        float bias = walk.bias(own, head, other), weight = weight_of(p, dots[i][j], terms.lse[query], bias);
        bool seen = bias != minus_infinity();
        tiles.weights[first + i][lane + j * TEAM] = seen ? weight : 0.0f;
        tiles.ds[first + i][lane + j * TEAM] = seen ? weight * (dp[i][j] - terms.delta[query]) : 0.0f;
      }
    __syncwarp();  // a team reads only what it wrote

    add_rows<TEAM>(d_qk, &tiles.ds[first], tiles.other_qk);                   // dQ += dS K, or dK += dS^T Q
    if (OF_KEYS) add_rows<TEAM>(d_v, &tiles.weights[first], tiles.other_ov);  // dV += P^T dO
    __syncthreads();
  });

  auto store = [&](Rows<Output> result, float (&acc)[TM][TD], float scale) {
#pragma unroll
    for (int i = 0; i < TM; i++) {
#pragma unroll
      for (int c = 0; c < TD; c++)
        if (int d = c / 4 * 4 * TEAM + 4 * lane + c % 4; first + i < result.count && d < result.width)
          result.first[(first + i) * result.stride + d] = Output(acc[i][c] * scale);
      if (any_suspect(acc[i])) *g.suspect = true;
    }
  };
  store(walk.d_qk(g), d_qk, p.scale);
  if (OF_KEYS) store(walk.d_v(g), d_v, 1.0f);
}
