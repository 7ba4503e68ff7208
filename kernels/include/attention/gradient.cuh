// What the kernels of attention's backward pass share. With S the scaled scores, and L each row's log-sum-exp:
//
//   P = exp(S - L)     dP = dO V^T     dS = P (dP - delta)     where delta is each row's sum of dO × O
//   dQ = scale dS K    dK = scale dS^T Q    dV = P^T dO
//
// dQ sums over keys, and dK and dV sum over queries. So there are two passes. In each, a block keeps some rows of one side, its
// own, and walks along the other side. No two blocks add to one result, which therefore repeats bit for bit.
#pragma once
#include "recompute.cuh"

// What row_terms.cu leaves for one head's queries. L is NaN for a row that is left to mend_gradients.cu, which uses m and l.
struct RowTerms {
  float *lse, *delta, *m, *l;
};

// The host fills this in, in ops/attention/launch_backward.py.
struct Backward {
  const Input *Q, *K, *V, *dO;
  Output *dQ, *dK, *dV;
  float* row_terms;
  int* suspect;  // set by any block whose results are not all finite
  Strides d_o, dq, dk, dv;
  long long padded;  // the queries in a head's row terms, which are whole tiles

  __device__ RowTerms terms(const Attention& p, int batch, int head) const {
    float* first = row_terms + (1ll * batch * p.heads + head) * 4 * padded;
    return {first, first + padded, first + 2 * padded, first + 3 * padded};
  }
};

// For 16 bits, L is kept in base 2, so that a weight costs one multiply-add and one exponential.
constexpr float LSE_FACTOR = sizeof(Input) == 2 ? LOG2_E : 1.0f;

// An element of P, from q·k. In float32 the scaled score is rounded as it was in the forward pass.
__device__ inline float weight_of(const Attention& p, float dot, float lse, float bias = 0.0f) {
  if constexpr (ADDS_MASK) lse -= bias * LSE_FACTOR;
  return fast_exp2(sizeof(Input) == 2 ? fmaf(dot, p.scale * LOG2_E, -lse) : (__fmul_rn(dot, p.scale) - lse) * LOG2_E);
}

// The rows of one head of an array, from some row on.
template <class T>
struct Rows {
  T* first;
  long long stride;
  int count, width;
};

// The queries' side of the scores, or the keys'. Each has one array that makes S, `qk`, and one that makes dP, `ov`.
template <bool KEYS>
struct Side {
  __device__ static int length(const Attention& p) { return KEYS ? p.keys : p.queries; }

  __device__ static Rows<const Input> qk(const Attention& p, const Backward& g, int batch, int head, int row) {
    const Strides& strides = KEYS ? p.k : p.q;
    return {(KEYS ? g.K : g.Q) + strides(batch, head, row), strides.row, length(p) - row, p.width};
  }
  __device__ static Rows<const Input> ov(const Attention& p, const Backward& g, int batch, int head, int row) {
    const Strides& strides = KEYS ? p.v : g.d_o;
    return {(KEYS ? g.V : g.dO) + strides(batch, head, row), strides.row, length(p) - row, p.value_width};
  }

  // One of this side's rows meets the other side's from `begin` up to, but not including, `end`.
  __device__ static int begin(const Attention& p, int row) {
    if constexpr (!KEYS) return p.first_key(row);
    return row < p.keys ? max(0, row - p.first_sees + 1) : p.queries;
  }
  __device__ static int end(const Attention& p, int row) {
    if constexpr (!KEYS) return p.seen_by(row);
    return BOUNDED ? min(p.queries, min(row, p.keys - 1) - p.first_sees + 1 + p.window) : p.queries;
  }
};

// A block's own BM rows, and its walk along the other side, BN rows at a step.
template <bool OF_KEYS, int BM, int BN>
struct Walk {
  using Own = Side<OF_KEYS>;
  using Other = Side<!OF_KEYS>;
  int batch, head, row, rows;  // `rows` are those that have a gradient, which a key past a length has too
  Attention p;                 // for this sequence
  int first_head, heads;       // on the other side. A head of keys meets a whole group of heads of queries
  int begin, steps;            // in each of those heads

  __device__ Walk(const Attention& call, int batch, int head, int row)
      : batch(batch), head(head), row(row), rows(Own::length(call) - row), p(call.of_sequence(batch)) {
    first_head = OF_KEYS ? head * p.group : head / p.group, heads = OF_KEYS ? p.group : 1;
    int first = Own::begin(p, row), end = Own::end(p, row + BM - 1);
    begin = OF_KEYS ? first / BN * BN : first;  // the row terms are in whole tiles
    steps = first < end ? (end - begin + BN - 1) / BN : 0;
  }

  // With a block for each tile. The first keys and the last queries have most to do, so they start first.
  __device__ static Walk of_block(const Attention& call) {
    unsigned tiles = (Own::length(call) + BM - 1) / BM, heads = OF_KEYS ? call.heads / call.group : call.heads;
    unsigned number = blockIdx.x / tiles, tile = blockIdx.x % tiles;
    return Walk(call, number / heads, number % heads, (OF_KEYS ? tile : tiles - 1 - tile) * BM);
  }

  // Call `visit(other_head, other_row)` for each step.
  template <class Visit>
  __device__ void for_each_step(Visit visit) const {
#pragma unroll 1
    for (int other_head = first_head; other_head < first_head + heads; other_head++)
#pragma unroll 1
      for (int step = 0; step < steps; step++) visit(other_head, begin + step * BN);
  }

  __device__ bool ends_head(int other) const { return other == begin + (steps - 1) * BN; }
  __device__ bool is_last(int other_head, int other) const { return ends_head(other) && other_head == first_head + heads - 1; }

  // Whether 16 own rows, and a step's other rows, are nowhere near an edge.
  __device__ bool is_inside(int own, int other) const { return Own::begin(p, own + 15) <= other && other + BN <= Own::end(p, own); }

  __device__ RowTerms terms(const Backward& g, int other_head) const { return g.terms(p, batch, OF_KEYS ? other_head : head); }

  // Attention's `paired_mask_bias` and `bias`, for a row of each side.
  __device__ float mask_bias(int own, int other_head, int even, bool odd) const {
    if constexpr (OF_KEYS) return p.mask_bias(batch, other_head, even + odd, own);
    return p.paired_mask_bias(batch, head, min(own, p.queries - 1), even, odd);
  }
  __device__ float bias(int own, int other_head, int other) const {
    return OF_KEYS ? p.bias(batch, other_head, other, own) : p.bias(batch, head, own, other);
  }

  // Where the block's rows of dQ or dK go; and of dV.
  __device__ Rows<Output> d_qk(const Backward& g) const {
    const Strides& strides = OF_KEYS ? g.dk : g.dq;
    return {(OF_KEYS ? g.dK : g.dQ) + strides(batch, head, row), strides.row, rows, p.width};
  }
  __device__ Rows<Output> d_v(const Backward& g) const { return {g.dV + g.dv(batch, head, row), g.dv.row, rows, p.value_width}; }
};
