// Round a matrix to a block-scaled format, padding included. Each thread takes one block of values.
#include "block_conversions.cuh"
#include "neighbours.cuh"
#include "quotient.cuh"

constexpr int THREADS = BAND;
using Codes = Vector<unsigned char, BLOCK_BYTES>;

extern "C" __global__ void __launch_bounds__(THREADS)
quantize_blocks(const Input* x, long long line_stride, long long k_stride, const float* tensor_scale,
                const __grid_constant__ BlockScaled q) {
  // Band by band. Within a band, neighbouring threads go the way that x is stored.
  long long blocks = 4 * q.tiles_a_line, number = blockIdx.x % blocks * THREADS + threadIdx.x;
  bool along_k = llabs(k_stride) <= llabs(line_stride);
  long long line = blockIdx.x / blocks * BAND + (along_k ? number / blocks : number % BAND);
  long long block = along_k ? number % blocks : number / BAND;

  // 16 bytes a load, where the block is whole and aligned.
  using Chunk = Vector<Input, 16 / sizeof(Input)>;
  alignas(Chunk) Input stored[Format::BLOCK];
  int count = line < q.lines ? q.depth - block * Format::BLOCK : 0;
  x += line * line_stride + block * Format::BLOCK * k_stride;
  if (k_stride == 1 && count >= Format::BLOCK && size_t(x) % sizeof(Chunk) == 0) {
#pragma unroll
    for (int i = 0; i < sizeof(stored) / sizeof(Chunk); i++) reinterpret_cast<Chunk*>(stored)[i] = reinterpret_cast<const Chunk*>(x)[i];
  } else {
#pragma unroll
    for (int i = 0; i < Format::BLOCK; i++) stored[i] = i < count ? x[i * k_stride] : Input(0.0f);
  }

  float values[Format::BLOCK], largest = 0.0f;
  bool finite = true;
#pragma unroll
  for (int i = 0; i < Format::BLOCK; i++) {
    values[i] = stored[i], finite &= isfinite(values[i]);
    if constexpr (!Format::E8M0_SCALES) values[i] = quotient(values[i], *tensor_scale);
    largest = fmaxf(largest, fabsf(values[i]));
  }

  // A 4-bit value cannot be NaN, but its scale can.
  unsigned char code = encode_scale(finite ? largest / LARGEST_VALUE : nanf(""));
  q.scale_of(line, block) = code;
  if (line >= q.lines) return;

  float scale = decode_scale(code);
  auto scaled = [&](int i) {
    if (!(scale > 0.0f)) return 0.0f;
    return Format::E8M0_SCALES ? values[i] * (1.0f / scale) : quotient(values[i], scale);  // a power of two's inverse is exact
  };
  Codes codes;
#pragma unroll
  for (int pair = 0; pair < Format::BLOCK / 2; pair++)
    encode_pair(codes.values, pair, {scaled(2 * pair), scaled(2 * pair + 1)});
  *reinterpret_cast<Codes*>(q.codes_of(line, block)) = codes;
}
