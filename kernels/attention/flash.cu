// One launch, and no score leaves the chip. A block keeps BM queries, and walks along the keys BN at a time.
// Each row carries the largest score so far, m, and two sums, l and out, that are rescaled whenever that grows.
#include "attention.cuh"
#include "float_tiles.cuh"
#include "recompute.cuh"
#include "vector.cuh"

constexpr int D = 64;            // the width, padded with zeros
constexpr int BM = 64, BN = 32;  // queries and keys in a tile
constexpr int TM = 4;            // rows that a team of lanes shares
constexpr int TEAM = 8;          // lanes in a team
constexpr int THREADS = BM / TM * TEAM, TN = BN / TEAM, TD = D / TEAM;
static_assert(BM % TM == 0 && THREADS % 32 == 0 && BN % TEAM == 0 && TD % 4 == 0, "teams must fill the tiles");

struct alignas(16) Tiles {  // four floats of padding put neighbouring rows in different banks
  float q[BM][D + 4], k[BN][D + 4], v[BN][D + 4], weights[BM][BN + 4];
};

extern "C" __global__ void __launch_bounds__(THREADS)
flash(const Input* Q, const Input* K, const Input* V, Output* O, Attention p) {
  extern __shared__ Tiles shared[];
  auto& [q, k, v, weights] = shared[0];
  QueryTile t = p.tile_of_block<BM>();
  p = p.of_sequence(t.batch);
  int first = threadIdx.x / TEAM * TM, lane = threadIdx.x % TEAM;  // the team's first row; this lane's place in it
  load_tile<THREADS>(q, Q + p.q(t.batch, t.head, t.row), p.q.row, p.queries - t.row, p.width);

  float m[TM], l[TM] = {}, out[TM][TD] = {};
  for (int i = 0; i < TM; i++) m[i] = LOWEST;

  for (int key0 = p.first_key(t.row); key0 < p.seen_by(t.row + BM - 1); key0 += BN) {  // tiles that no row sees are skipped
    load_tile<THREADS>(k, K + p.k(t.batch, t.kv_head, key0), p.k.row, p.keys - key0, p.width);
    load_tile<THREADS>(v, V + p.v(t.batch, t.kv_head, key0), p.v.row, p.keys - key0, p.value_width);
    __syncthreads();

    float scores[TM][TN] = {};  // S = Q K^T
#pragma unroll 2
    for (int d = 0; d < p.width; d += 4) {
      float a[TM][4], b[TN][4];
      for (int i = 0; i < TM; i++) load4(a[i], &q[first + i][d]);
      for (int j = 0; j < TN; j++) load4(b[j], &k[lane + j * TEAM][d]);
      for (int i = 0; i < TM; i++)
        for (int j = 0; j < TN; j++)
          for (int e = 0; e < 4; e++) scores[i][j] += a[i][e] * b[j][e];
    }

#pragma unroll
    for (int i = 0; i < TM; i++) {  // the online softmax
      float m_new = m[i];
      for (int j = 0; j < TN; j++) {
        scores[i][j] = p.masked(scores[i][j] * p.scale, t, t.row + first + i, key0 + lane + j * TEAM);
        m_new = fmaxf(m_new, scores[i][j]);
      }
      m_new = team_max<TEAM>(m_new);
      float correction = p.weight(m[i], m_new);
      m[i] = m_new, l[i] *= correction;
      for (int c = 0; c < TD; c++) out[i][c] *= correction;
      for (int j = 0; j < TN; j++) l[i] += weights[first + i][lane + j * TEAM] = p.weight(scores[i][j], m_new);
    }
    __syncwarp();  // a team reads only the weights that it wrote

#pragma unroll 4
    for (int key = 0; key < BN; key++) {  // O += P V
      float values[TD];
      for (int c = 0; c < TD; c += 4) load4(&values[c], &v[key][c * TEAM + 4 * lane]);
      for (int i = 0; i < TM; i++)
        for (int c = 0; c < TD; c++) out[i][c] += weights[first + i][key] * values[c];
    }
    __syncthreads();
  }

  __syncthreads();  // Q's tile now puts the result in order, for stores that coalesce
  bool suspect = false;
#pragma unroll
  for (int i = 0; i < TM; i++) {
    float row_l = p.checked(team_sum<TEAM>(l[i]), m[i], t.row + first + i), factor = normalizer(row_l);
    if (lane == 0) p.save_lse(t, t.row + first + i, m[i], row_l);
    for (int c = 0; c < TD; c++) out[i][c] *= factor;
    suspect |= any_suspect(out[i]);
    for (int c = 0; c < TD; c += 4) store4(&q[first + i][c * TEAM + 4 * lane], &out[i][c]);
  }
  __syncthreads();
  Output* o = O + p.o(t.batch, t.head, t.row);
  for (unsigned i = threadIdx.x; i < min(BM, p.queries - t.row) * D; i += THREADS)
    if (i % D < p.value_width) o[i / D * p.o.row + i % D] = Output(q[i / D][i % D]);
  if (__syncthreads_or(suspect)) mend_rows<D>({Q, K, V, O}, p, t, min(BM, p.queries - t.row));
}
