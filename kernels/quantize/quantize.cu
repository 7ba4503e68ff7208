// Divide each line by its scale, and round it to FP8. What is not finite becomes NaN, since e4m3 has no infinity.
#include <cuda_fp8.h>

#include "lines.cuh"
#include "quotient.cuh"

constexpr int E5M2 = 0;

extern "C" __global__ void __launch_bounds__(THREADS)
quantize(const Input* from, unsigned char* to, const __grid_constant__ Lines lines, const float* scales,
         long long scale_stride) {
  Line<Input, 8> line(from, lines);
  if (!line.exists) return;
  float scale = scales[line.tile.matrix.b + line.number * scale_stride];
  to = line.in(to);
  for (int k = line.first; k < line.end; k += line.step) {
    alignas(16) Input group[8];
    line.load(group, k);
    Vector<unsigned char, 8> rounded;
#pragma unroll
    for (int i = 0; i < 8; i++) {
      float x = float(group[i]);
      rounded.values[i] = isfinite(x) ? __nv_cvt_float_to_fp8(quotient(x, scale), __NV_SATFINITE, E5M2 ? __NV_E5M2 : __NV_E4M3) : 0x7F;
    }
    if (line.length % 8 == 0) *reinterpret_cast<Vector<unsigned char, 8>*>(to + k) = rounded;
    else
#pragma unroll
      for (int i = 0; i < 8; i++)
        if (k + i < line.length) to[k + i] = rounded.values[i];
  }
}
