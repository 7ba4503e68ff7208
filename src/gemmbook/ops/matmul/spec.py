"""What a matmul is."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from gemmbook.ops import registry, validation
from gemmbook.ops.matmul import auto, fusion, ladder, operands, workload
from gemmbook.ops.matmul.checking import CONVENTION, diagnose
from gemmbook.ops.matmul.gradient import gradient
from gemmbook.ops.matmul.launch_blackwell import launch_blackwell
from gemmbook.ops.matmul.launch_dots import launch_dots
from gemmbook.ops.matmul.launch_hopper import every_tile, launch_hopper
from gemmbook.ops.matmul.launch_tiles import every_tile as every_small_tile
from gemmbook.ops.matmul.launch_tiles import launch_tiles
from gemmbook.ops.matmul.product import Product, check_factor
from gemmbook.ops.matmul.trials import trials
from gemmbook.ops.pack_weights import PackedWeights
from gemmbook.ops.quantize.blocks import BlockScaled
from gemmbook.ops.spec import Autocast, Baseline, ForwardCall, Options, Sizes, Spec, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View, dense_strides
from gemmbook.runtime import cublas
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.device import Device

_PRECISIONS = "tf32", "split"
_GENERAL = launch_hopper, launch_blackwell, launch_tiles, launch_dots  # which take batches, and can fuse


def tolerance(a: Any, b: Any, out_dtype: Any) -> Any:
    """The error allowed in each element of `a @ b`, if it is summed in float32. `a` and `b` are float64.

    Each addition is off by at most one unit in the last place of a partial sum, and `|a| @ |b|` bounds the
    partial sums. The errors partly cancel, so K of them add up to about √K units. The tolerance also allows
    for rounding the result once to `out_dtype`.
    """
    return rounded(a @ b, (math.sqrt(a.shape[-1]) + 2) * 2.0**-23 * (abs(a) @ abs(b)), out_dtype)


def _cancelling_terms(inputs: Sequence[np.ndarray]) -> None:
    """The first and last terms are huge and cancel. A sum kept in fewer bits loses what lay between."""
    a, b = inputs
    if len(b) > 2:
        a[:, 0], a[:, -1], b[0], b[-1] = 128, -128, 256, 256


def _broadcast(left: Any, right: Any) -> int:
    """The size that two sizes broadcast to. None stands for an axis that one operand lacks."""
    if left is None or right is None:
        return right if left is None else left
    return left if right == 1 else right


def scaled_product(plan: Plan, views: Sequence[View], options: Options, *z: View) -> Product | None:
    """What is left to launch. As in BLAS, A and B are not read if K or alpha is zero, and nothing is left."""
    (a, b, *bias, c), given = views, dict(options)
    product = Product.of(a, b, c, given["alpha"], given["beta"])
    if bias or given["activation"]:
        fused = fusion.Fusion.of(plan, bias[0] if bias else None, given["activation"])
        product = replace(product, fusion=fused._replace(kept=(*z, c) if z else ()))
    check_factor("beta", product.beta)
    if product.shape[2] == 0 or product.alpha == 0:
        for piece in product.pieces(0):
            operands.sum_parts(plan, replace(piece, alpha=0.0), piece.c, 0)
        return None
    check_factor("alpha", product.alpha)
    return product


class Matmul(Spec):
    name = "matmul"
    autocast: Autocast = "lower"
    inputs = {"A": "M K", "B": "K N"}
    optional = {"bias": "N"}
    outputs = {"C": "M N"}
    saves: tuple[str, ...] = ("A", "B", "bias")
    axes = ("M", "N", "K")
    ladder: tuple[Step, ...] = ladder.STEPS
    landmarks: Sequence[str] = (
        "naive",
        "coalesced",
        "tiled",
        "registers_2d",
        "warp_tiled",
        "wmma",
        "mma_swizzled",
    )
    converts = True
    exact_on_integers = True
    probe = staticmethod(_cancelling_terms)
    diagnose = staticmethod(diagnose)
    convention = CONVENTION

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        a, b = (layout.shape for layout in inputs[:2])
        for name, shape in ("a", a), ("b", b):
            if not shape:
                raise ValueError(f"{name} must be a vector, a matrix or a batch of matrices; got a scalar")
            validation.check_sides(name, shape)
        if a[-1] != b[-min(2, len(b))]:
            raise ValueError(
                f"a is {a} and b is {b}, but a's columns must equal b's rows: (M, K) times (K, N)"
            )
        try:
            np.broadcast_shapes(a[:-2], b[:-2])
        except ValueError:
            raise ValueError(f"a is {a} and b is {b}, but their leading axes do not broadcast") from None
        self.check_types(inputs[:2])
        if len(inputs) > 2:
            fusion.check_bias(inputs[2], inputs[1])

    def result_shape(self, axes: Sequence[str], inputs: Sequence[Layout]) -> Sizes:
        a, b = (layout.shape for layout in inputs[:2])
        batch = [_broadcast(*sizes) for sizes in zip_longest(a[-3::-1], b[-3::-1])][::-1]
        rows, columns = a[-2:-1], b[-1:] if len(b) > 1 else ()  # a vector lacks one of them
        return *batch, *rows, *columns

    def bind(self, *inputs: Any, **options: Any) -> tuple[Spec, tuple[Any, ...], Options]:
        """Each precision is an op of its own, and so is a product by packed weights."""
        if any(isinstance(x, BlockScaled) for x in inputs):
            raise TypeError("multiply block-scaled matrices with gb.scaled_matmul(a, b, scale_a, scale_b)")
        if len(inputs) > 1 and isinstance(inputs[1], PackedWeights):
            packed = registry.spec_of("packed_matmul")
            inputs, options = packed.arrange(inputs, options)
            return packed.bind(*inputs, **options)
        precision = options.get("precision")
        spec = registry.spec_of(f"{precision}_matmul") if precision in _PRECISIONS else self
        return Spec.bind(spec, *inputs, **options)

    def options(
        self,
        alpha: float = 1.0,
        beta: float = 0.0,
        activation: str | None = None,
        precision: str | None = None,
    ) -> Options:
        if precision is not None and precision not in _PRECISIONS:
            raise ValueError(f'precision is None, "tf32" or "split"; got {precision!r}')
        if activation is not None:
            fusion.check_activation(activation)
        scales = ("alpha", float(alpha)), ("beta", float(beta))
        return *scales, ("activation", activation), ("precision", precision)

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        return gradient(self.name, call, *gradients)

    def reads_result(self, options: Options) -> bool:
        return dict(options)["beta"] != 0

    def work(self, inputs: Sequence[Layout]) -> int:
        return math.prod(self.result_shape((), inputs)) * max(inputs[0].shape[-1], 10)

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        if product := scaled_product(plan, views, options):
            self.launch(plan, step, product)

    def launch(self, plan: Plan, step: Step | None, product: Product) -> None:
        step = step or self._chosen(plan.device, product)
        batched = step.launcher in _GENERAL
        for piece in product.pieces(workload.MAX_BATCH_AXES if batched else 0):
            if piece.fusion and not batched:  # a teaching step's epilogue only stores, so `finish` follows it
                plain, partials = operands.in_parts(plan, piece, 1)
                step.launcher(plan, step, plain)
                operands.sum_parts(plan, piece, partials, 1)
            else:
                step.launcher(plan, step, piece)

    def _chosen(self, device: Device, product: Product) -> Step:
        """The autotuner's winner, or else the rule's choice; but only a general kernel can fuse."""
        tuned = None if product.batch else self.tuned(device, product.a.dtype, product.c.dtype, product.shape)
        step = tuned or auto.choose(device, product)
        if product.fusion and step.launcher not in _GENERAL:
            step = auto.choose(device, product)
            return step if step.launcher in _GENERAL else registry.step(self.name, "sgemm")
        return step

    def untuned(self, device: Device, dtype: np.dtype, sizes: Sizes) -> Step:
        a, b, c = (View(0, shape, dense_strides(shape), dtype) for shape in self.shapes(sizes))
        return auto.choose(device, Product(a, b, c))

    def variations(self, step: Step, device: Device) -> Iterator[tuple[Step, Options]]:
        if step.launcher not in (launch_hopper, launch_tiles):  # which have many tiles
            yield step, self.options(beta=1.0)
        elif not step.overrides:
            tiles = every_tile(step) if step.launcher is launch_hopper else every_small_tile(step, device)
            yield from ((tile, self.options()) for tile in tiles)

    def trials(self, step: Step, call: Callable[..., Any], dtype: np.dtype) -> Iterator[tuple[str, bool]]:
        return trials(call, dtype) if step.launcher in _GENERAL else iter(())

    def reference(self, *inputs: Any) -> Any:
        return inputs[0] @ inputs[1]

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        return tolerance(inputs[0], inputs[1], out_dtype)

    def flops(self, *sizes: int) -> int:
        return 2 * math.prod(sizes)

    def baseline(self, dtype: np.dtype) -> Baseline:
        return Baseline("cuBLAS", lambda *arrays: cublas.current().matmul(*arrays))


class KeepingMatmul(Matmul):
    """The form in which autograd records a call with an activation. The epilogue also stores its input, Z."""

    outputs = {"C": "M N", "Z": "M N"}
    saves = ("A", "B", "bias", "Z")
    keeps_last_result = True

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        if product := scaled_product(plan, views[:-1], options, views[-1]):
            registry.spec_of(self.name).launch(plan, step, product)  # type: ignore[attr-defined]
