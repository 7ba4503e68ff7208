"""Weights of 4 or 8 bits: packing and unpacking them. `ops/packed_matmul` multiplies by them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops import validation
from gemmbook.ops.invocation import invoke
from gemmbook.ops.pack_weights import layout
from gemmbook.ops.pytorch import uncompiled
from gemmbook.ops.spec import Options, Result, Spec
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import arithmetic_types
from gemmbook.plan.launches import Call, Plan
from gemmbook.plan.operands import View, ceil_div
from gemmbook.plan.variants import Variant
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.device import Device

_THREADS = 128  # of choose_scales.cu


@dataclass(frozen=True, eq=False, repr=False)
class PackedWeights:
    """A K×N matrix as `pack_weights` returns it, and as `matmul` takes it in place of `b`.

    Weight (k, n) is a signed integer from `codes`, times `scales[k // group, n]`, rounded to `dtype`.
    The codes are in the order that the tensor cores want. `depth` is K.
    """

    codes: Any
    scales: Any
    depth: int
    group: int

    def __repr__(self) -> str:
        k, n = self.shape
        return f"<PackedWeights {k}×{n} {self.dtype}, {self.bits} bits, groups of {self.group}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.depth, self.scales.shape[1]

    @property
    def bits(self) -> int:
        return self.codes.shape[2] // 32

    @property
    def dtype(self) -> Any:
        """That of the weights before they were packed."""
        return self.scales.dtype

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    @property
    def options(self) -> dict[str, int]:
        """What an op has to be told beside the two arrays."""
        return {"depth": self.depth, "group": self.group}

    def dequantize(self, *, device: str | Device | None = None) -> Any:
        """The weights that a matmul multiplies by, as an array of the original's kind, shape and type."""
        return uncompiled(invoke)(_DEQUANTIZE, (self.scales, self.codes), (), self.options, device=device)


def pack_weights(
    w: Any, *, bits: int = 4, group: int = 128, device: str | Device | None = None
) -> PackedWeights:
    """Quantise a K×N matrix to 4 or 8 bits a weight, for use as `matmul(x, packed)`.

    Each `group` of neighbouring weights in a column shares a scale. `group` is 16, 32, a multiple of 64, or
    any number from K up. A column's last group may be shorter than the others.

    NaN and infinity are refused. To check for them, a call on a GPU waits for it to finish.
    """
    plain = w.detach() if getattr(w, "requires_grad", False) else w  # rounding has no gradient to record
    codes, scales = uncompiled(invoke)(_PACK, (plain,), (), {"bits": bits, "group": group}, device=device)
    if (spoilt := scales != scales).any():
        row, column = divmod(int((spoilt * 1).argmax()), scales.shape[1])
        raise ValueError(
            f"w has NaN or an infinity, which no code can stand for. The first is in column {column}, "
            f"between rows {row * group} and {min((row + 1) * group, w.shape[0]) - 1}"
        )
    return PackedWeights(codes, scales, w.shape[0], int(group))


class _Pack(Spec):
    """It is not registered: the choice between two nearly equal scales has no one right answer to check."""

    name = "pack_weights"
    inputs, outputs = {"w": "K N"}, {"codes": "K N", "scales": "K N"}

    def options(self, bits: int = 4, group: int = 128) -> Options:
        layout.check_format(0, bits, group)
        return ("bits", int(bits)), ("group", int(group))

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        super().check(inputs, options)
        validation.check_sides("w", inputs[0].shape)
        layout.check_format(inputs[0].shape[0], **dict(options))

    def work(self, inputs: Sequence[Layout]) -> int:
        return 10 * super().work(inputs)

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        codes, scales = layout.shapes(*inputs[0].shape, **dict(options))
        return [Result(codes, layout.CODE), Result(scales, dtype)]

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        (w, codes, scales), given = views, dict(options)
        choose, pack = (
            Variant.of(
                KERNELS / "support" / name, arithmetic_types(w.dtype, w.dtype), {"BITS": given["bits"]}
            )
            for name in ("choose_scales.cu", "pack_codes.cu")
        )
        sizes, (across, down, words) = (*w.shape, min(given["group"], w.shape[0])), codes.shape
        plan.calls += [
            Call(choose, (ceil_div(scales.size, _THREADS),), (_THREADS,), (w, *w.strides, scales, *sizes)),
            Call(pack, (across * down,), (words,), (w, *w.strides, scales, codes, *sizes)),
        ]


class _Dequantize(Spec):
    name = "dequantize"
    inputs, outputs = {"scales": "K N", "codes": "K N"}, {"w": "K N"}

    def options(self, depth: int = 0, group: int = 128) -> Options:
        return ("depth", depth), ("group", group)

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        layout.check_arrays(inputs[1], inputs[0], *dict(options).values())

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        return [Result((dict(options)["depth"], inputs[0].shape[1]), dtype)]

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        scales, codes, w = views
        layout.PackedMatrix.of(plan, codes, scales, **dict(options)).unpack(plan, w, main=True)


_PACK, _DEQUANTIZE = _Pack(), _Dequantize()
