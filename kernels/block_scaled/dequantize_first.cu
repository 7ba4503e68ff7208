// Write out each value times its block's scale, for an ordinary matmul to read. The product is exact in bfloat16.
#include "block_conversions.cuh"
#include "neighbours.cuh"

constexpr int THREADS = 256;
constexpr int RUN = 8;  // the neighbouring values that a thread takes

extern "C" __global__ void __launch_bounds__(THREADS)
dequantize_first(const __grid_constant__ BlockScaled q, Output* x, long long line_stride) {
  long long runs = (q.depth + RUN - 1) / RUN, number = (long long)blockIdx.x * THREADS + threadIdx.x;
  long long line = number / runs;
  unsigned k = number % runs * RUN, block = k / Format::BLOCK;
  if (line >= q.lines) return;

  using Codes = Vector<unsigned char, RUN * Format::BITS / 8>;
  Codes codes = reinterpret_cast<const Codes*>(q.codes_of(line, block))[k % Format::BLOCK / RUN];
  float scale = decode_scale(q.scale_of(line, block));
  Vector<Output, RUN> run;
#pragma unroll
  for (int pair = 0; pair < RUN / 2; pair++) {
    float2 values = decode_pair(codes.values, pair);
    run.values[2 * pair] = values.x * scale, run.values[2 * pair + 1] = values.y * scale;
  }

  x += line * line_stride + k;
  if (k + RUN <= q.depth && size_t(x) % sizeof(run) == 0) *reinterpret_cast<Vector<Output, RUN>*>(x) = run;
  else
#pragma unroll
    for (int i = 0; i < RUN; i++)
      if (k + i < q.depth) x[i] = run.values[i];
}
