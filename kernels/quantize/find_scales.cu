// For each line, or each part of one, its largest finite magnitude over `limit`, but no less than `least`.
#include "lines.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
find_scales(const Input* from, float* scales, const __grid_constant__ Lines lines, float limit, float least) {
  Line<Input, 8> line(from, lines);
  float largest = line.largest();
  if (line.exists && line.place == 0) *line.in(scales) = fmaxf(largest / limit, least);
}
