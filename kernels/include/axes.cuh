// Some axes of two views of one shape, each with any strides. The host fills this in, in plan/packing.py.
#pragma once
#include "divisor.cuh"

constexpr int MAX_AXES = 16;

struct Place {
  long long from, to;
};

struct Axes {  // the fastest is first
  unsigned count, rank;  // how many elements they span, which is under 2^31, and how many axes there are
  struct {
    Place stride;
    Divisor size;
  } axes[MAX_AXES];

  // Where some elements lie in each view: number `first`, and the others `step` apart. Past the end, it is the last one.
  template <int COUNT>
  __device__ void find(Place (&places)[COUNT], unsigned first, unsigned step = 0) const {
    unsigned numbers[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; i++) numbers[i] = min(first + i * step, count - 1), places[i] = {};
#pragma unroll 1
    for (int axis = 0; axis < rank; axis++)
#pragma unroll
      for (int i = 0; i < COUNT; i++) {
        unsigned index = axes[axis].size.take(numbers[i]);
        places[i].from += index * axes[axis].stride.from, places[i].to += index * axes[axis].stride.to;
      }
  }
};
