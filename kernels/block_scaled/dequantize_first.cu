// Write out each value times its block's scale, for an ordinary matmul to read. The product is exact in bfloat16.
#include "block_conversions.cuh"
#include "types.cuh"

constexpr int THREADS = 256;

// Each thread takes a pair of values.
extern "C" __global__ void __launch_bounds__(THREADS)
dequantize_first(const __grid_constant__ BlockScaled q, Output* x, long long line_stride) {
  long long pairs = (q.depth + 1) / 2, number = (long long)blockIdx.x * THREADS + threadIdx.x;
  long long line = number / pairs, k = number % pairs * 2, block = k / Format::BLOCK;
  if (line >= q.lines) return;

  float scale = decode_scale(q.scale_of(line, block));
  float2 values = decode_pair(q.codes_of(line, block), k % Format::BLOCK / 2);
  x[line * line_stride + k] = values.x * scale;
  if (k + 1 < q.depth) x[line * line_stride + k + 1] = values.y * scale;
}
