"""What a cross-entropy and its backward pass are."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gemmbook.compiler.sources import KERNELS
from gemmbook.ops import validation
from gemmbook.ops.convention import Convention
from gemmbook.ops.cross_entropy.launch import launch, launch_backward
from gemmbook.ops.rows import RowOp
from gemmbook.ops.spec import ForwardCall, Options, Sizes, rounded
from gemmbook.ops.steps import Step
from gemmbook.plan.elements import FLOAT32, FLOATS
from gemmbook.runtime import range_errors
from gemmbook.runtime.arrays import Layout

IGNORED = -100
_KEPT = {"row_max": "M", "row_sum": "M", "count": ""}  # all that the backward pass needs, besides the inputs


def _ladder(op: str) -> tuple[Step, ...]:
    summary = "Each row's maximum and sum in one pass, and then the mean"
    return (Step(op, "online", "simt", summary, FLOATS, launch, folder=KERNELS / "cross_entropy"),)


class _OfLogits(RowOp):
    fixed_types = {"targets": np.dtype(np.int32)} | dict.fromkeys(["loss", "dloss", *_KEPT], FLOAT32)

    def options(self, ignore_index: int = IGNORED) -> Options:
        if not isinstance(ignore_index, Integral) or isinstance(ignore_index, bool):
            raise TypeError(f"ignore_index must be an integer; got {ignore_index!r}")
        if not -(2**63) <= ignore_index < 2**63:
            raise ValueError(f"ignore_index must fit in 64 bits; got {ignore_index}")
        return (("ignore_index", int(ignore_index)),)

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        logits, targets, *rest = inputs
        validation.check_integers("targets", targets)
        super().check([logits, targets._replace(dtype=self.fixed_types["targets"]), *rest], options)

    def check_values(
        self, values: Mapping[str, np.ndarray], inputs: Sequence[Layout], options: Options
    ) -> None:
        counted = values["targets"][values["targets"] != dict(options)["ignore_index"]]
        range_errors.check("target", counted, 0, inputs[0].shape[-1] - 1)

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        return {"targets": rng.integers(sizes[1], size=sizes[0], dtype=np.int32)}


class CrossEntropy(_OfLogits):
    name = "cross_entropy"
    inputs, outputs = {"logits": "M N", "targets": "M"}, {"loss": ""}
    ladder = _ladder(name)
    saves: tuple[str, ...] = ("logits", "targets")
    hard_data = ("large", "far below")
    convention = Convention(dtypes=_OfLogits.fixed_types, initial={"loss": 0.0})

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        """This op keeps no sums, so it is run again. `gb.cross_entropy` calls the one that does."""
        _, *kept = call.run(CrossEntropyWithSums.name, *call.saved, **call.options)
        return {"logits": call.run(CrossEntropyBackward.name, *call.saved, *kept, *gradients, **call.options)}

    def reference(self, *inputs: Any) -> Any:
        return _loss_and_sums(*inputs)[0]

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        roundings = sum(map(math.sqrt, inputs[0].shape)) + 32
        return rounded(truth, roundings * 2.0**-23 * (abs(truth) + 1), out_dtype)


class CrossEntropyWithSums(CrossEntropy):
    """Also gives each row's maximum, its sum of exp(logit - maximum), and how many rows were counted."""

    name = "cross_entropy_with_sums"
    outputs = {"loss": "", **_KEPT}
    ladder = _ladder(name)
    saves = ("logits", "targets", *_KEPT)
    takes_none = True
    convention = Convention(dtypes=_OfLogits.fixed_types, initial={"loss": 0.0, "count": 0.0})

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        """Only the loss has one."""
        dloss, *others = gradients
        if any(other is not None for other in others):
            return {}
        if dloss is None:
            return {"logits": None}
        return {"logits": call.run(CrossEntropyBackward.name, *call.saved, dloss, **call.options)}

    def reference(self, *inputs: Any) -> Any:
        return _loss_and_sums(*inputs)


class CrossEntropyBackward(_OfLogits):
    name = "cross_entropy_backward"
    inputs, outputs = {**CrossEntropy.inputs, **_KEPT, "dloss": ""}, {"dlogits": "M N"}
    ladder = (Step(name, name, "simt", "The softmax again, less 1 at the target", FLOATS, launch_backward),)

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        m = sizes[0]
        kept = {"row_max": rng.uniform(4, 6, m), "row_sum": rng.uniform(1, 9, m), "count": m, "dloss": 3}
        return {
            **super().special_inputs(rng, sizes),
            **{name: np.array(x, FLOAT32) for name, x in kept.items()},
        }

    def reference(self, *inputs: Any) -> Any:
        logits, targets, row_max, row_sum, count, dloss = inputs
        softmax = np.exp(logits - row_max[:, None]) / row_sum[:, None]
        return (softmax - _one_hot(logits, targets)) * dloss / count

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """An exponent's rounding error is the power's relative error. At the target, 1 may cancel it."""
        logits, targets, row_max, _, count, dloss = inputs
        terms = abs(truth) + 2 * _one_hot(logits, targets) * abs(dloss / count)
        roundings = 2 * abs(logits - row_max[:, None]) + 16
        return rounded(truth, roundings * 2.0**-23 * terms + 2.0**-126, out_dtype)


def _one_hot(logits: Any, targets: Any) -> Any:
    return np.arange(logits.shape[-1], like=logits) == targets[:, None]


def _loss_and_sums(logits: Any, targets: Any) -> tuple[Any, ...]:
    row_max = logits.max(-1)
    row_sum = np.exp(logits - row_max[:, None]).sum(-1)
    losses = row_max - logits[_one_hot(logits, targets)] + np.log(row_sum)
    return losses.mean(), row_max, row_sum, np.ones_like(losses).sum()
