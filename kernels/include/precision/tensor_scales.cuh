// The scales that cover a whole operand, such as NVFP4's second scale. They multiply the finished sum.
#pragma once

// A scale that the caller gave as a number has a null pointer, and is in `numbers`.
struct TensorScales {
  const float *a, *b;
  float numbers[2];
};

// Their product, with its exponent kept apart. So a result overflows or underflows only if its exact value does.
struct TensorFactor {
  float fraction;
  int exponent;

  __device__ explicit TensorFactor(const TensorScales& scales) {
    int of_a, of_b;
    fraction = frexpf(scales.a ? *scales.a : scales.numbers[0], &of_a) *
               frexpf(scales.b ? *scales.b : scales.numbers[1], &of_b);
    exponent = of_a + of_b;
  }

  __device__ float times(float sum) const { return ldexpf(sum * fraction, exponent); }
};
