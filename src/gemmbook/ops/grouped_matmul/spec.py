"""What a grouped matmul is, and its baseline in PyTorch."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gemmbook.ops import validation
from gemmbook.ops.grouped_matmul import ladder
from gemmbook.ops.matmul.spec import tolerance
from gemmbook.ops.spec import Baseline, Options, Sizes, Spec
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import BFLOAT16
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime import pytorch, range_errors
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.device import Device

MOST_GROUPS = 2**20


class GroupedMatmul(Spec):
    name = "grouped_matmul"
    autocast = "lower"
    inputs = {"A": "M K", "B": "G K N", "offsets": "G"}
    outputs = {"C": "M N"}
    axes = ("M", "N", "K", "G")
    rank = 3
    fixed_types = {"offsets": np.dtype(np.int32)}
    ladder = ladder.STEPS
    exact_on_integers = True

    def square(self, size: int) -> Sizes:
        return size, size, size, 8

    def fitted(self, pattern: Sizes) -> Sizes:
        *sides, groups = super().fitted(pattern)
        return *sides, min(groups, 5)

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        super().check(inputs, options)
        a, b, _ = (layout.shape for layout in inputs)
        validation.check_sides("a", a)
        validation.check_sides("b", b)
        if b[0] > MOST_GROUPS:
            raise ValueError(f"there are at most {MOST_GROUPS} groups; b is {b}")

    def check_values(
        self, values: Mapping[str, np.ndarray], inputs: Sequence[Layout], options: Options
    ) -> None:
        offsets, rows = values["offsets"], inputs[0].shape[0]
        starts = np.r_[0, offsets][:-1]
        for group in np.flatnonzero((offsets < starts) | (offsets > rows))[:1]:
            range_errors.check("offset", offsets[group : group + 1], starts[group], rows)

    def work(self, inputs: Sequence[Layout]) -> int:
        (m, k), n = inputs[0].shape, inputs[1].shape[-1]
        return m * n * max(k, 10)

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        if views[1].size == 0:  # the result is all zeros, and only the plain kernel needs no operands
            step = self.ladder[0]
        super().plan(plan, step, views, options)

    def variations(self, step: Step, device: Device) -> Iterator[tuple[Step, Options]]:
        if not step.overrides:
            yield from ((step.with_parameters(**tile), ()) for tile in ladder.TILES.get(step.family, ()))

    def reference(self, *inputs: Any) -> Any:
        return _by_group(operator.matmul, *inputs)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        return _by_group(partial(tolerance, out_dtype=out_dtype), *inputs)

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        """Uneven loads, as a router makes."""
        m, _, _, groups = sizes
        return {"offsets": rng.multinomial(m, rng.dirichlet(np.full(groups, 2.0))).cumsum()}

    def flops(self, *sizes: int) -> int:
        m, n, k, _ = sizes
        return 2 * m * n * k

    def baseline(self, dtype: np.dtype) -> Baseline:
        return Baseline("torch._grouped_mm", _grouped_mm) if dtype == BFLOAT16 else super().baseline(dtype)


def _by_group(function: Any, a: Any, b: Any, offsets: Any) -> Any:
    result, start = np.zeros_like(a, shape=(len(a), b.shape[-1])), 0
    for weights, end in zip(b, map(int, offsets.tolist()), strict=True):
        result[start:end], start = function(a[start:end], weights), end
    return result


def _grouped_mm(a: Any, b: Any, offsets: Any, c: Any) -> None:
    """PyTorch makes its own result."""
    with pytorch.borrowed(a, b, offsets) as tensors:
        pytorch.cuda_build()._grouped_mm(*tensors)
