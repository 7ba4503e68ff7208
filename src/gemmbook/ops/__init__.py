"""The ops. Each is a folder here: its spec, its ladder of kernels, and how they are launched and chosen."""

from gemmbook.ops.adamw import adamw, adamw_factors
from gemmbook.ops.attention import ATTENTION, ATTENTION_BACKWARD, ATTENTION_WITH_LSE, attention
from gemmbook.ops.block_scaled_matmul import BLOCK_SCALED_MATMULS
from gemmbook.ops.call import estimate, explain, run, trace, traces
from gemmbook.ops.copy import COPY, copy
from gemmbook.ops.cross_entropy import (
    CROSS_ENTROPY,
    CROSS_ENTROPY_BACKWARD,
    CROSS_ENTROPY_WITH_SUMS,
    cross_entropy,
)
from gemmbook.ops.embedding import EMBEDDING, EMBEDDING_BACKWARD, embedding
from gemmbook.ops.grouped_matmul import GROUPED_MATMUL, grouped_matmul
from gemmbook.ops.layer_norm import LAYER_NORM, LAYER_NORM_BACKWARD, layer_norm
from gemmbook.ops.linear_gelu import LINEAR_GELU
from gemmbook.ops.matmul import MATMUL, matmul
from gemmbook.ops.matmul.gradient import ActivationBackward
from gemmbook.ops.pack_weights import PackedWeights, pack_weights
from gemmbook.ops.packed_matmul import PACKED_MATMUL
from gemmbook.ops.problem import Problem
from gemmbook.ops.quantize import QUANTIZE, BlockScaled, quantize
from gemmbook.ops.registry import kernels, register, spec_of, step
from gemmbook.ops.rms_norm import RMS_NORM, RMS_NORM_BACKWARD, rms_norm
from gemmbook.ops.rope import ROPE, rope
from gemmbook.ops.scaled_matmul import SCALED_MATMUL, scaled_matmul
from gemmbook.ops.softmax import SOFTMAX, SOFTMAX_BACKWARD, softmax
from gemmbook.ops.spec import Baseline, ForwardCall, Result, Spec
from gemmbook.ops.split_matmul import SPLIT_MATMUL
from gemmbook.ops.steps import DenseLauncher, Step
from gemmbook.ops.swiglu import SWIGLU, SWIGLU_BACKWARD, swiglu
from gemmbook.ops.tf32_matmul import TF32_MATMUL
from gemmbook.ops.transpose import TRANSPOSE, transpose

__all__ = [
    "Baseline",
    "BlockScaled",
    "DenseLauncher",
    "ForwardCall",
    "PackedWeights",
    "Problem",
    "Result",
    "Spec",
    "Step",
    "adamw",
    "adamw_factors",
    "attention",
    "copy",
    "cross_entropy",
    "embedding",
    "estimate",
    "explain",
    "grouped_matmul",
    "kernels",
    "layer_norm",
    "matmul",
    "pack_weights",
    "quantize",
    "register",
    "rms_norm",
    "rope",
    "run",
    "scaled_matmul",
    "softmax",
    "spec_of",
    "step",
    "swiglu",
    "trace",
    "traces",
    "transpose",
]

for _spec in (
    *(MATMUL, TRANSPOSE, COPY, TF32_MATMUL, SPLIT_MATMUL, SCALED_MATMUL, QUANTIZE, PACKED_MATMUL),
    *(SOFTMAX, LAYER_NORM, LINEAR_GELU, ATTENTION),
    *(RMS_NORM, ROPE, SWIGLU),
    GROUPED_MATMUL,
    *BLOCK_SCALED_MATMULS,
    *(ActivationBackward(), SOFTMAX_BACKWARD, LAYER_NORM_BACKWARD),
    *(ATTENTION_WITH_LSE, ATTENTION_BACKWARD, RMS_NORM_BACKWARD, SWIGLU_BACKWARD),
    *(EMBEDDING, EMBEDDING_BACKWARD, CROSS_ENTROPY, CROSS_ENTROPY_WITH_SUMS, CROSS_ENTROPY_BACKWARD),
):
    register(_spec)
