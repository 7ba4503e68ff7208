"""What a block-scaled matmul is. Each format is an op of its own, as each precision of `matmul` is."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gemmbook.ops.block_scaled_matmul import ladder
from gemmbook.ops.convention import Convention
from gemmbook.ops.matmul import MATMUL
from gemmbook.ops.matmul.product import check_factor
from gemmbook.ops.matmul.spec import tolerance
from gemmbook.ops.quantize import BlockScaled
from gemmbook.ops.quantize.formats import BYTE, E2M1, Format, StoredMatrix
from gemmbook.ops.scaled_matmul.spec import arrays_and_numbers
from gemmbook.ops.spec import Baseline, Options, Sizes, Spec
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import BFLOAT16, FLOAT16, FLOAT32
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime import cublas
from gemmbook.runtime.arrays import Layout


class BlockScaledMatmul(Spec):
    """A call gives two `BlockScaled` matrices, which stand for four inputs: their codes and their scales.

    A tensor scale that is an array is a further input, and one that is a number is an option.
    """

    inputs = {"A": "M K", "B": "N K", "SFA": "M K", "SFB": "N K"}
    optional = {"scale_a": "", "scale_b": ""}
    outputs = {"C": "M N"}
    axes = ("M", "N", "K")
    dtypes = (BYTE,)
    convention = Convention(dtypes=dict.fromkeys(inputs, BYTE))
    landmarks = ()
    converts = True
    exact_on_integers = True

    def __init__(self, format: Format) -> None:
        self.format, self.name = format, f"{format.name}_matmul"
        self.ladder = ladder.steps(self.name)

    def arrange(
        self, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if not any(isinstance(x, BlockScaled) for x in inputs):
            return super().arrange(inputs, options)
        if len(inputs) != 4 or any(x is None for x in inputs):
            raise TypeError(f"{self.name} takes a, b, scale_a and scale_b")
        a, b = self._operand("a", inputs[0], -1), self._operand("b", inputs[1], -2)
        if a.depth != b.depth:
            raise ValueError(f"a is {a.shape} and b is {b.shape}, but a's columns must equal b's rows")
        scales, factors = arrays_and_numbers(inputs[2:])
        return (a.codes, b.codes, a.scales, b.scales, *scales), {**options, **factors, "depth": a.depth}

    def _operand(self, name: str, x: Any, axis: int) -> BlockScaled:
        if not isinstance(x, BlockScaled) or (x.format, x.axis) != (self.format.name, axis):
            got = x if isinstance(x, BlockScaled) else type(x).__name__
            raise TypeError(
                f"both operands must have one format, with their blocks along K. So {name} must come from "
                f'gb.quantize({name}, "{self.format.name}", axis={axis}); got {got}'
            )
        return x

    def options(self, factor_a: float = 1.0, factor_b: float = 1.0, depth: int | None = None) -> Options:
        for factor in factor_a, factor_b:
            check_factor("a scale that is a number", factor)
        return ("factors", (factor_a, factor_b)), ("depth", depth)

    def shapes(self, sizes: Sizes) -> list[Sizes]:
        m, n, k = sizes
        (a, of_a), (b, of_b) = self.format.shapes(m, k), self.format.shapes(n, k)
        return [a, b, of_a, of_b, *[()] * (len(self.inputs) - 4), (m, n)]

    def sizes(self, shapes: Sequence[Sizes]) -> Sizes:
        return shapes[0][0], shapes[1][0], self.format.padded_depth(shapes[0])

    def result_types(self, dtype: np.dtype) -> tuple[np.dtype, ...]:
        return BFLOAT16, FLOAT16, FLOAT32

    def result_shape(self, axes: Sequence[str], inputs: Sequence[Layout]) -> Sizes:
        return inputs[0].shape[0], inputs[1].shape[0]

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        a, b, of_a, of_b, *scales = inputs
        self.format.check("a", a, of_a, dict(options)["depth"])
        self.format.check("b", b, of_b, self.format.padded_depth(a.shape))
        for name, scale in zip(list(self.inputs)[4:], scales, strict=True):
            if scale.dtype != FLOAT32:
                raise TypeError(f"{name} must be a number or a float32 array; got {scale.dtype}")
            if math.prod(scale.shape) != 1:
                raise ValueError(f"with block-scaled operands, {name} has one element; got {scale.shape}")

    def work(self, inputs: Sequence[Layout]) -> int:
        return math.prod(self.sizes([layout.shape for layout in inputs]))

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        given, sizes = dict(zip(self.operands, views, strict=True)), self.sizes([x.shape for x in views])
        a, b = (StoredMatrix.of(plan, self.format, given[x], given[f"SF{x}"], sizes[2]) for x in "AB")
        scales = ladder.TensorScales({x: given.get(x) for x in self.optional}, dict(options)["factors"])
        step = step or self.choose(plan.device, BYTE, given["C"].dtype, sizes)
        step.launcher(plan, step, a, b, given["C"], scales)

    def trials(self, step: Step, call: Callable[..., Any], dtype: np.dtype) -> Iterator[tuple[str, bool]]:
        """Beyond `special_inputs`: every code that is a number, and scales that lie far apart."""
        rng, format, every = np.random.default_rng(0), self.format, np.arange(256, dtype=BYTE)
        codes = every if format.bits == 4 else every[np.isfinite(every.view(format.value_type))]
        scales = every[:127] if format.has_tensor_scale else every[100:155]
        pools = zip([codes, codes, scales, scales], self.shapes((70, 150, 300)), strict=False)
        inputs = [rng.choice(pool, shape) for pool, shape in pools]
        c = np.zeros((150, 71), FLOAT32)[:, 1:].T
        call(*inputs, scale_a=np.full(1, 0.25, FLOAT32), factor_b=-2.0, out=c)
        truth = self.reference(*inputs)
        is_right = abs(-2 * c - truth) <= self.tolerance(inputs, truth, FLOAT32)
        yield "every code, with tensor scales and a strided result", bool(is_right.all())

    def _matrices(self, inputs: Sequence[Any]) -> tuple[Any, Any]:
        a, b, of_a, of_b = inputs
        return self.format.values(a, of_a), self.format.values(b, of_b).T

    def reference(self, *inputs: Any) -> Any:
        return MATMUL.reference(*self._matrices(inputs))

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        return tolerance(*self._matrices(inputs), out_dtype)

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        """E2M1's values and a few scales near 1, whose products float32 can add up exactly."""
        format, found = self.format, {}
        values = np.arange(16, dtype=BYTE).view(E2M1).astype(np.float32).astype(format.value_type).view(BYTE)
        scales = np.array([0.5, 1, 2] + [1.5] * format.has_tensor_scale).astype(format.scale_type).view(BYTE)
        for name, lines in zip("AB", sizes, strict=False):
            codes, tiles = format.shapes(lines, sizes[2])
            each = values[rng.integers(16, size=(lines, format.padded_depth(codes)), dtype=BYTE)]
            each[:, sizes[2] :] = 0
            found[name] = each[:, ::2] | each[:, 1::2] << 4 if format.bits == 4 else each
            found[f"SF{name}"] = rng.choice(scales, tiles)
        return found

    def flops(self, *sizes: int) -> int:
        return MATMUL.flops(*sizes)

    def baseline(self, dtype: np.dtype) -> Baseline:
        """cuBLAS's product of 16-bit matrices of the same sizes."""

        @lru_cache(maxsize=2)
        def dense(name: str, lines: int, depth: int, dtype: np.dtype) -> Any:
            import cupy

            return (
                cupy.random.default_rng(ord(name)).standard_normal((lines, depth), np.float32).astype(dtype)
            )

        def run(a: Any, b: Any, of_a: Any, of_b: Any, c: Any) -> None:
            form = self.format.padded_depth(a.shape), BFLOAT16 if c.dtype == BFLOAT16 else FLOAT16
            cublas.current().matmul(dense("a", len(a), *form), dense("b", len(b), *form).T, c)

        return Baseline("16-bit cuBLAS", run)
