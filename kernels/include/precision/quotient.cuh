// Dividing by a scale, for a result that is then rounded to 8 bits or fewer.
#pragma once

// A division takes a slow path if it divides zero, as half of them would after a ReLU. So the least numbers are first
// raised to one that still rounds to zero. A NaN is not kept.
__device__ inline float quotient(float x, float scale) { return copysignf(fmaxf(fabsf(x), 0x1p-40f * scale), x) / scale; }
