// Copy an operand so that k runs along its rows, which are whole 16-byte chunks with zeros for padding.
#include "lines.cuh"

constexpr int COUNT = 16 / sizeof(Element);

extern "C" __global__ void __launch_bounds__(THREADS)
pack_lines(const Element* from, Element* to, const __grid_constant__ Lines lines) {
  Line<Element, COUNT> line(from, lines);
  for (int k = line.first; k < line.end; k += line.step) {
    Vector<Element, COUNT> group;
    line.load(group.values, k);
    *reinterpret_cast<Vector<Element, COUNT>*>(line.in(to) + k) = group;
  }
}
