// Attention over some of the keys, for four neighbouring elements of the result; and how such parts add up.
#pragma once
#include "recompute.cuh"

__device__ inline float4 operator*(float a, float4 b) { return {a * b.x, a * b.y, a * b.z, a * b.w}; }
__device__ inline void operator+=(float4& a, float4 b) { a = {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

struct Part {
  float m, l;  // the largest score, and the sum of exp(score - m)
  float4 out;  // the sum of that times the value

  // For a part that has all the keys of query t.row: store its result, and say whether that needs mending.
  __device__ bool finish(Output* O, const Attention& p, QueryTile t, int col) const {
    float row_l = p.checked(l, m, t.row);
    float4 result = normalizer(row_l) * out;
    struct alignas(4 * sizeof(Output)) Four { decltype(rounded_pair<Output>(0, 0)) low, high; };
    *reinterpret_cast<Four*>(O + p.o(t.batch, t.head, t.row) + col) = {rounded_pair<Output>(result.x, result.y),
                                                                       rounded_pair<Output>(result.z, result.w)};
    if (col == 0) p.save_lse(t, t.row, m, row_l);
    return !isfinite(result.x + result.y + (result.z + result.w));
  }

  // In memory, part `number` of a row is its `width` values of `out`, then m and l, and two floats of padding.
  template <class Float>
  __device__ static Float* at(Float* parts, long long number, int width) { return parts + number * (width + 4); }

  __device__ void store(float* parts, long long number, int width, int col) const {
    parts = at(parts, number, width);
    *reinterpret_cast<float4*>(parts + col) = out;
    if (col == 0) *reinterpret_cast<float2*>(parts + width) = {m, l};
  }

  __device__ static Part load(const float* parts, long long number, int width, int col) {
    parts = at(parts, number, width);
    float2 pair = *reinterpret_cast<const float2*>(parts + width);
    return {pair.x, pair.y, *reinterpret_cast<const float4*>(parts + col)};
  }
};

// Parts 0 to count - 1 as one. The order is fixed, so the result repeats bit for bit.
template <class Parts>
__device__ inline Part merged(const Attention& p, int count, Parts part) {
  Part whole = {LOWEST};
#pragma unroll 8
  for (int n = 0; n < count; n++) whole.m = fmaxf(whole.m, part(n).m);
#pragma unroll 8
  for (int n = 0; n < count; n++) {
    Part next = part(n);
    float correction = p.weight(next.m, whole.m);
    whole.l += correction * next.l, whole.out += correction * next.out;
  }
  return whole;
}
