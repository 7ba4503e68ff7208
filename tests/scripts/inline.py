"""A script in the style of KernelBench's answers, which then makes two mistakes."""

import sys

import torch
from torch.utils.cpp_extension import load_inline

source = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>

__constant__ float offset;

template <typename T>
__global__ void scale(const T* x, T* y, T factor, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * factor + offset;
}

__global__ void negate(torch::PackedTensorAccessor32<float, 1> y) { y[blockIdx.x] = -y[blockIdx.x]; }

torch::Tensor scaled(torch::Tensor x, double factor, int extra) {
  TORCH_CHECK(x.is_cuda() && x.type().is_cuda() && x.device().type() == torch::kCUDA, "x must be on a GPU");
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  auto y = torch::empty({x.numel()}, x.options().device(torch::kCUDA));
  float one = 1;
  cudaMemcpyToSymbol(offset, &one, sizeof one);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "scale", [&] {
    scale<<<(x.numel() + 63) / 64, 64, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), (scalar_t)factor, x.numel() + extra);
  });
  negate<<<x.numel(), 1>>>(y.packed_accessor32<float, 1>());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

__global__ void store_four(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(128) float four[4];
  for (int i = 0; i < 4; ++i) four[i] = i + 1;
  asm volatile("fence.proxy.async; cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {4}], [%1];"
               "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
               :: "l"(&map), "r"(unsigned(__cvta_generic_to_shared(four))) : "memory");
}

void by_tma(torch::Tensor x) {
  CUtensorMap map;
  cuuint64_t size = x.numel();
  cuuint32_t box = 4, step = 1;
  cuTensorMapEncodeTiled(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, x.data_ptr(), &size, &size, &box, &step, {}, {}, {}, {});
  store_four<<<1, 1>>>(map);
}
"""
declaration = "torch::Tensor scaled(torch::Tensor x, double factor, int extra); void by_tma(torch::Tensor x);"
module = load_inline(
    "inline_scale", declaration, source, functions=["scaled", "by_tma"], extra_cuda_cflags=["-arch=sm_80"]
)

module.by_tma(stored := torch.zeros(8, device="cuda"))
assert stored.tolist() == [0, 0, 0, 0, 1, 2, 3, 4]

x = torch.arange(100.0)
y = module.scaled(x.cuda(), 2, 0)
print(y.device, torch.equal(y.cpu(), -2 * x - 1))
for arguments in (x, 2, 0), (x.cuda(), 2, 1):
    try:
        module.scaled(*arguments)
    except Exception as error:
        print(type(error).__name__, error)
sys.exit(3)
