"""Matmuls in MXFP8, MXFP4 and NVFP4. `gb.scaled_matmul` comes here with `BlockScaled` operands."""

from gemmbook.ops.block_scaled_matmul.spec import BlockScaledMatmul
from gemmbook.ops.quantize.formats import FORMATS

BLOCK_SCALED_MATMULS = tuple(map(BlockScaledMatmul, FORMATS.values()))
