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

  // Where element `number` lies in each view.
  __device__ Place operator[](unsigned number) const {
    Place place = {};
#pragma unroll 1
    for (int axis = 0; axis < rank; axis++) {
      int index = axes[axis].size.take(number);
      place.from += index * axes[axis].stride.from, place.to += index * axes[axis].stride.to;
    }
    return place;
  }
};
