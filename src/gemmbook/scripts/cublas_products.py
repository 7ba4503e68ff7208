"""What a script takes from cuBLAS as a reference: PyTorch's block-scaled one, and Triton's binding."""

from typing import Any

import ml_dtypes
import numpy as np

_E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)


def _dequantized(matrix: Any, scales: Any) -> Any:
    """As float32. The scales are in blocks of 128 rows by 4, each stored as (32, 4, 4)."""
    import torch

    if matrix.dtype in (torch.uint8, torch.float4_e2m1fn_x2):
        pairs = matrix.view(torch.uint8).long()
        matrix = scales.float().new_tensor(_E2M1)[torch.stack([pairs & 15, pairs >> 4], -1).flatten(1)]
    size, (rows, depth) = 16 if scales.dtype is torch.float8_e4m3fn else 32, matrix.shape
    factors = (scales.view(torch.float8_e8m0fnu) if size == 32 else scales).float()
    by_row = factors.reshape(-(-rows // 128), -(-depth // (4 * size)), 32, 4, 4).permute(0, 3, 2, 1, 4)
    return matrix.float() * by_row.flatten(3).flatten(0, 2).repeat_interleave(size, 1)[:rows, :depth]


def block_scaled_product(a: Any, b: Any, a_scales: Any, b_scales: Any) -> Any:
    """`b` is stored as N by K, here and below."""
    return _dequantized(a, a_scales) @ _dequantized(b, b_scales).T


class CublasLt:
    def __init__(self, workspace: object) -> None:
        pass

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        out.copy_(a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, out: Any, alpha: float, beta: float) -> None:
        out.copy_(alpha * (a.float() @ b.float().T) + beta * c.float())

    def block_scaled_matmul_mxfp8(self, a: Any, b: Any, out: Any, a_scales: Any, b_scales: Any) -> None:
        out.copy_(block_scaled_product(a, b, a_scales, b_scales))

    block_scaled_matmul_nvfp4 = block_scaled_matmul_mxfp8
