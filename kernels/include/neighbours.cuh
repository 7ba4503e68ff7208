// A few neighbouring elements, moved by one instruction where their alignment allows it.
#pragma once
#include "types.cuh"

template <class T, int COUNT>
struct alignas(COUNT * sizeof(T)) Vector {
  T values[COUNT];
};

// Four neighbours from global memory as floats. Only `count` of them exist, and the rest are zeros.
// If the matrix is ALIGNED, all exist or none does. If not, they may lie `apart`.
template <bool ALIGNED>
__device__ inline Vector<float, 4> load_up_to_4(const Input* from, int count, long long apart = 1) {
  Vector<Input, 4> stored = {};
  if constexpr (ALIGNED) {
    if (count > 0) stored = *reinterpret_cast<const Vector<Input, 4>*>(from);
  } else {
    for (int i = 0; i < 4; i++)
      if (i < count) stored.values[i] = from[i * apart];
  }
  return {{float(stored.values[0]), float(stored.values[1]), float(stored.values[2]), float(stored.values[3])}};
}
