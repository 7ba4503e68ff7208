"""What attention is."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from gemmbook.ops.attention import ladder, reference
from gemmbook.ops.attention.heads import Heads, widened, widened_result
from gemmbook.ops.attention.launch import AttentionLauncher
from gemmbook.ops.registry import spec_of, why_not_runnable
from gemmbook.ops.spec import Baseline, ForwardCall, Options, Result, Sizes, Spec, rounded
from gemmbook.ops.steps import Step, find_step
from gemmbook.plan import elements
from gemmbook.plan.elements import FLOAT32
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View
from gemmbook.runtime import range_errors
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.device import Device

_LONGEST = 2**29


class HeadsOp(Spec):
    """What attention's ops share: B sequences of H heads, each with M queries and N keys of width D."""

    inputs = {"Q": "B H M D", "K": "B H N D", "V": "B H N D"}
    optional = {"lengths": "B", "mask": "B H M N"}
    fixed_types = {"lengths": np.dtype(np.int32), "L": FLOAT32}

    def sizes(self, shapes: Sequence[Sizes]) -> Sizes:
        for name, shape in zip("qkv", shapes, strict=False):
            if len(shape) != 4:
                raise ValueError(f"{name} must have the shape (batch, heads, length, width); got {shape}")
        q, k, v = shapes[:3]
        if k[:3] != v[:3]:
            raise ValueError(f"k and v must have the same shape, but for their widths; got {k} and {v}")
        for axis, what in (0, "batch size"), (3, "width"):
            if q[axis] != k[axis]:
                raise ValueError(f"q and k must have the same {what}; got the shapes {q} and {k}")
        if q[1] % k[1] if k[1] else q[1]:
            raise ValueError(
                f"q's {q[1]} heads must be a multiple of the {k[1]} heads of k and v. "
                f"The axes are (batch, heads, length, width); got {q} and {k}"
            )
        if max(q[2], k[2]) > _LONGEST:
            raise ValueError(f"a length is at most {_LONGEST}; got the shapes {q} and {k}")
        return *q, k[2]

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        batch, heads, queries, _, keys = self.sizes([layout.shape for layout in inputs])
        given = dict(zip(self.inputs, inputs, strict=True))
        mask, lengths = given.pop("mask", None), given.get("lengths")
        unmasked = self.also_reading(*(each for each in self.optional.items() if each[0] in given))
        unmasked.check_types(list(given.values()))
        if lengths and lengths.shape != (batch,):
            raise ValueError(
                f"lengths must have shape ({batch},), one for each sequence; got {lengths.shape}"
            )
        if mask:
            _check_mask(mask, (batch, heads, queries, keys), inputs[0].dtype)

    def check_values(
        self, values: Mapping[str, np.ndarray], inputs: Sequence[Layout], options: Options
    ) -> None:
        range_errors.check("length", values["lengths"], 0, inputs[1].shape[2])

    def fitted(self, pattern: Sizes) -> Sizes:
        """A pattern for a matmul gives the two lengths, and its depth chooses one of the usual widths."""
        if len(pattern) == len(self.axes):
            return pattern
        queries, keys, depth = super().fitted(pattern)[:3]
        return 2, 2, queries, 64 if depth < 4096 else 128, keys

    def square(self, size: int) -> Sizes:
        return 4, 16, size, 128, size

    def options(self, causal: bool = False, scale: float | None = None, window: int | None = None) -> Options:
        if not isinstance(causal, bool | np.bool_):
            raise TypeError(f"causal is True or False; got {type(causal).__name__}")
        if scale is not None and not isinstance(scale, Real):
            raise TypeError(f"scale is a number or None; got {type(scale).__name__}")
        if scale is not None and not abs(float(scale)) < 1e38:
            raise ValueError(f"scale must be finite in float32; got {scale}")
        if window is not None and (not isinstance(window, Integral) or isinstance(window, bool)):
            raise TypeError(f"window is an integer or None; got {type(window).__name__}")
        if window is not None and window < 1:
            raise ValueError(f"window must be at least 1, since it counts a query's own key; got {window}")
        return (
            ("causal", bool(causal) or window is not None),
            ("scale", None if scale is None else float(scale)),
            ("window", None if window is None else int(window)),
        )

    def work(self, inputs: Sequence[Layout]) -> int:
        return self.flops(*self.sizes([layout.shape for layout in inputs])) // 400

    def heads(self, views: Sequence[View], options: Options) -> Heads:
        named, (causal, scale, window) = dict(zip(self.operands, views, strict=True)), dict(options).values()
        q, k, v, o, mask = named["Q"], named["K"], named["V"], named["O"], named.get("mask")
        while mask and len(mask.shape) < 4:
            mask = mask.with_axis(0)
        scale = 1 / math.sqrt(max(q.shape[3], 1)) if scale is None else scale
        window = window if window and window < k.shape[2] else None
        return Heads(q, k, v, o, causal, scale, window, named.get("lengths"), mask, named.get("L"))

    def step_for(self, device: Device, named: Step | None, heads: Heads) -> Step:
        if any(view.size == 0 for view in heads.views):  # the one step whose loops may all be empty
            return self.ladder[0]
        step = named or self.tuned_for(device, heads) or self.by_rule(device, heads)
        if obstacle := _obstacle(step, heads):
            others = ", ".join(s.name for s in self.ladder if not _obstacle(s, heads))
            raise ValueError(f"{step.name} {obstacle}. The kernels that take it: {others}")
        return step

    def tuned_for(self, device: Device, heads: Heads) -> Step | None:
        """A tuning for a nearby shape may name a step that does not take this one, or that stores scores."""
        tuned = self.tuned(device, heads.q.dtype, heads.q.dtype, (*heads.q.shape, heads.keys))
        return tuned if tuned and tuned.name != self.ladder[0].name and not _obstacle(tuned, heads) else None

    def untuned(self, device: Device, dtype: np.dtype, sizes: Sizes) -> Step:
        return self.by_rule(device, self.heads(self.dense_views(sizes, dtype, dtype), self.options()))

    def by_rule(self, device: Device, heads: Heads) -> Step:
        steps, dtype = [find_step(self.ladder, name) for name in self.candidates(heads)], heads.q.dtype
        for step in steps:
            if dtype in step.dtypes and not (_obstacle(step, heads) or why_not_runnable(step, dtype, device)):
                return step
        return steps[-1]

    def candidates(self, heads: Heads) -> list[str]:
        """The steps that "auto" tries, in order."""
        raise NotImplementedError


class Attention(HeadsOp):
    name = "attention"
    autocast = "lower"
    outputs = {"O": "B H M D"}
    ladder = ladder.STEPS
    hard_data = ("large",)
    landmarks = ("flash",)
    saves: tuple[str, ...] = ("Q", "K", "V", "lengths", "mask")

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        return [Result((*inputs[0].shape[:3], inputs[2].shape[3]), dtype)]

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        heads = self.heads(views, options)
        with ExitStack() as stack:
            if not step and heads.has_odd_width(plan.device.arch):
                q, k, v = (widened(plan, x) for x in heads.views[:3])
                heads = replace(heads, q=q, k=k, v=v, o=stack.enter_context(widened_result(plan, heads.o)))
            step = self.step_for(plan.device, step, heads)
            step.launcher(plan, step, heads)

    def candidates(self, heads: Heads) -> list[str]:
        few = heads.queries <= 8 or (heads.queries <= 16 and heads.reach >= 512)
        hopper = "flash_pingpong" if heads.adds_mask else "flash_lazy"  # which is slow on rows of -1e9
        short = ["flash_mma"] if heads.short_tile and not (few and heads.group > 1) else []
        return short + ["flash_grouped", "flash_decode"] * few + [hopper, "flash_mma", "flash"]

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        """This op keeps no log-sum-exp, so it is run again. `gb.attention` calls the one that does."""
        results = call.run(AttentionWithLse.name, *call.saved, **call.options)
        return _gradients(call, *call.saved, *results, *gradients)

    def reference(self, *inputs: Any) -> Any:
        return reference.attend(*inputs)

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        q, k, v = inputs
        return reference.tolerance(q, k, v, truth, out_dtype)

    def flops(self, *sizes: int) -> int:
        """Those of the two products, with no mask."""
        return 4 * math.prod(sizes)

    def baseline(self, dtype: np.dtype) -> Baseline:
        return Baseline("PyTorch", reference.sdpa)


class AttentionWithLse(Attention):
    """Also gives L, the logarithm of each query's sum of exp(score), which the backward pass needs."""

    name = "attention_with_lse"
    outputs = {"O": "B H M D", "L": "B H M"}
    ladder = ladder.STEPS_WITH_LSE
    saves = (*Attention.saves, "O", "L")
    takes_none = True

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        return [*super().results(inputs, dtype, options), Result(inputs[0].shape[:3], FLOAT32)]

    def tuned_for(self, device: Device, heads: Heads) -> Step | None:
        """Attention's own, so that a result is the same whether or not it needs a gradient."""
        return cast(Attention, spec_of(Attention.name)).tuned_for(device, heads)

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        return _gradients(call, *call.saved, *gradients)

    def reference(self, *inputs: Any) -> Any:
        return reference.attend(*inputs), reference.log_sum_exp(*inputs[:2])

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        if "O" in self.outputs:
            return super().tolerance(inputs, truth, out_dtype)
        return rounded(truth, reference.score_error(inputs[0], inputs[1])[..., 0], out_dtype)


def _gradients(call: ForwardCall, *arrays: Any) -> Mapping[str, Any]:
    q, k, v, lengths, mask, o, lse, do, *dl = arrays
    do = o.new_zeros(o.shape) if do is None else do
    found = call.run("attention_backward", q, k, v, o, lse, do, lengths, mask, *dl, **call.options)
    return dict(zip("QKV", found, strict=True))


def _obstacle(step: Step, heads: Heads) -> str | None:
    return cast(AttentionLauncher, step.launcher).limits.obstacle(heads)


def _check_mask(mask: Layout, scores: Sizes, dtype: np.dtype) -> None:
    types = tuple(dict.fromkeys([np.dtype(bool), dtype, FLOAT32]))
    if mask.dtype not in types:
        raise TypeError(f"mask must have a type that is one of {elements.names(types)}; got {mask.dtype}")
    pairs = zip(mask.shape[::-1], scores[::-1], strict=False)
    if len(mask.shape) > 4 or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(
            f"mask must broadcast to (batch, heads, queries, keys), which is {scores}; got {mask.shape}"
        )
