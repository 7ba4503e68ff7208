// Copy between two views of one shape, each with any strides. Neighbouring threads write neighbouring elements.
#include "axes.cuh"
#include "neighbours.cuh"

constexpr int THREADS = 256, EACH = 4;
constexpr int WIDTH = 1;  // so many elements are neighbours in both views, and `axes` counts them as one
using Run = Vector<Element, WIDTH>;

extern "C" __global__ void __launch_bounds__(THREADS)
restride(const Element* from, Element* to, const __grid_constant__ Axes axes) {
  unsigned first = blockIdx.x * EACH * THREADS + threadIdx.x;
  Place places[EACH];
  Run held[EACH];
  axes.find(places, first, THREADS);
#pragma unroll
  for (int i = 0; i < EACH; i++)
    if (first + i * THREADS < axes.count) held[i] = *reinterpret_cast<const Run*>(from + places[i].from);
#pragma unroll
  for (int i = 0; i < EACH; i++)
    if (first + i * THREADS < axes.count) *reinterpret_cast<Run*>(to + places[i].to) = held[i];
}
