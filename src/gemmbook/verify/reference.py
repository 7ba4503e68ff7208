"""Is a result right? Judged element by element against float64."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmbook.ops.spec import Spec
from gemmbook.plan.elements import bits
from gemmbook.verify.data import converted


@dataclass(frozen=True)
class Verdict:
    """`error` is the worst element's error, divided by its tolerance. `wrong` counts the elements over 1."""

    wrong: int
    error: float

    @property
    def ok(self) -> bool:
        return self.wrong == 0


class Reference:
    """The truth for one set of inputs, NumPy's or CuPy's. With `exact`, only the last rounding is allowed."""

    def __init__(
        self, spec: Spec, inputs: Sequence[Any], out_dtype: np.dtype, *, exact: bool = False
    ) -> None:
        self.by_bits = spec.moves_bits
        self.inputs = [x if self.by_bits else converted(x, np.float64) for x in inputs]
        self.allowed: Any = 0.0
        with np.errstate(all="ignore"):
            self.truth = spec.reference(*self.inputs)
            if exact and not self.by_bits:
                self.truth = self.truth.astype(out_dtype).astype(np.float64)
            elif not self.by_bits:
                self.allowed = spec.tolerance(self.inputs, self.truth, out_dtype)

    def wrong(self, result: Any) -> Any:
        """True for each element that is beyond its tolerance. NaN always is."""
        if self.by_bits:
            return bits(result) != bits(self.truth)
        return ~(self._error(result) <= self.allowed)

    def verdict(self, result: Any) -> Verdict:
        wrong = int(self.wrong(result).sum())
        if self.by_bits:
            return Verdict(wrong, math.inf if wrong else 0.0)
        return Verdict(wrong, float((self._error(result) / (self.allowed + 1e-200)).max()))

    def _error(self, result: Any) -> Any:
        with np.errstate(all="ignore"):
            return abs(converted(result, np.float64) - self.truth)


class References:
    """The truth for every result of a call. `operands` are its inputs, and then its results."""

    def __init__(self, spec: Spec, operands: Sequence[Any], *, exact: bool = False) -> None:
        inputs, self.results = operands[: len(spec.inputs)], operands[len(spec.inputs) :]
        self._each = [
            Reference(spec.only(name), inputs, result.dtype, exact=exact)
            for name, result in zip(spec.outputs, self.results, strict=True)
        ]

    def verdict(self) -> Verdict:
        """On what the results now hold."""
        found = list(map(Reference.verdict, self._each, self.results))
        return Verdict(sum(each.wrong for each in found), float(np.max([each.error for each in found])))
