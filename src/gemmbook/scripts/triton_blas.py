"""Triton's binding of cuBLAS, with which its tutorials compare their kernels. PyTorch does the work here."""

from typing import Any

import ml_dtypes
import numpy as np

_E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)


def _scaled(values: Any, scales: Any) -> Any:
    """The scales are in blocks of 128 rows by 4, each stored as (32, 4, 4)."""
    rows, depth = values.shape
    padded_rows = -(-rows // 128) * 128
    by_row = scales.reshape(padded_rows // 128, -1, 32, 4, 4).permute(0, 3, 2, 1, 4).reshape(padded_rows, -1)
    return values * by_row[:rows].repeat_interleave(depth // by_row.shape[1], 1)


def _unpacked(pairs: Any) -> Any:
    table = pairs.float().new_tensor(_E2M1)
    return table[pairs.long()[..., None] >> pairs.long().new_tensor([0, 4]) & 15].flatten(1)


class CublasLt:
    """In each product, `b` is stored as N by K."""

    def __init__(self, workspace: object) -> None:
        pass

    def matmul(self, a: Any, b: Any, out: Any) -> None:
        out.copy_(a.float() @ b.float().T)

    def gemm(self, a: Any, b: Any, c: Any, out: Any, alpha: float, beta: float) -> None:
        out.copy_(alpha * (a.float() @ b.float().T) + beta * c.float())

    def block_scaled_matmul_mxfp8(self, a: Any, b: Any, out: Any, a_scales: Any, b_scales: Any) -> None:
        x, y = (_scaled(v.float(), (s.float() - 127).exp2()) for v, s in ((a, a_scales), (b, b_scales)))
        self.matmul(x, y, out)

    def block_scaled_matmul_nvfp4(self, a: Any, b: Any, out: Any, a_scales: Any, b_scales: Any) -> None:
        self.matmul(_scaled(_unpacked(a), a_scales.float()), _scaled(_unpacked(b), b_scales.float()), out)
