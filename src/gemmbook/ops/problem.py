"""`Problem`: a task that a teacher sets with a NumPy function."""

import copy
import math
import operator
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any, Self

import ml_dtypes
import numpy as np

from gemmbook.ops import formulas, rounding
from gemmbook.ops.convention import Convention
from gemmbook.ops.spec import Sizes, Spec, rounded

Names = str | Sequence[str]
_AT_MOST = "<="
_FLUSHED = 2.0**-120  # fast maths functions give 0 for what is near the least normal float32


class ProblemError(ValueError):
    """A problem's own `reference` or `data` failed, which is no fault of the kernel."""


class Problem(Spec):
    """A task of your own for `gb.check`, whose answer is given by a NumPy function. Pass it as `op`.

    For example, `Problem("row maximum", {"x": "M N"}, {"y": "M"}, lambda x: x.max(1))`.

    - `inputs` and `outputs` give each array's sizes, such as "M N", "N-2" or "N 3", or "" for one number. An
      array that is in both is updated in place. An output of "<=N" has room for N elements, and only as many
      as the reference returns are compared.
    - `reference` takes the inputs in order, as float64 or int64. It returns the output, or a tuple or dict of
      outputs. The kernel must match any NaN or infinity in them, and integers must be exact.
    - `dtypes` is one type for every array, or a dict for some. The kernel's signature gives the rest.
    - `data` takes a NumPy generator and the sizes. It returns a dict of the inputs that need special values,
      such as indices. The others are random.
    - `initial` gives the value that an output starts with, for kernels that add to it.
    - `precision` widens the tolerance to allow for arithmetic in a narrower type than float32. `rtol` and
      `atol` replace the tolerance.
    - `sizes` fixes a size, or lists the values that it may have: `{"D": 64, "K": range(1, 16, 2)}`.
    - `any_order` names the outputs whose elements may come in any order along their last axis.
    - `benign_races` names the arrays on which threads may race. True allows it in all of global memory.
    - `null` names the parameters that get a null pointer.

    The other arguments are defaults for those of `gb.check`.
    """

    def __init__(
        self,
        name: str,
        inputs: Mapping[str, str],
        outputs: Mapping[str, str],
        reference: Callable[..., Any],
        *,
        dtypes: Any = None,
        data: Callable[..., Mapping[str, Any]] | None = None,
        initial: Mapping[str, float] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        block: int | Sequence[int] | None = None,
        grid: Callable[..., Any] | str | None = None,
        multiple_of: int | Sequence[int] | None = None,
        shapes: Sequence[Sequence[int]] = (),
        sizes: Mapping[str, int | Iterable[int]] | None = None,
        precision: Any = None,
        any_order: Names = (),
        benign_races: Names | bool = (),
        null: Names = (),
    ) -> None:
        for what, arrays in ("inputs", inputs), ("outputs", outputs):
            if not isinstance(arrays, Mapping) or not all(
                isinstance(text, str) for pair in arrays.items() for text in pair
            ):
                raise TypeError(f'{what} gives each array\'s sizes, as in {{"x": "M N"}}; got {arrays!r}')
        if not callable(reference) or not callable(data or reference):
            raise TypeError("reference and data must be functions")
        self.name, self.inputs = str(name), dict(inputs)
        self.ragged = [array for array, text in outputs.items() if _AT_MOST in "".join(text.split()[-1:])]
        self.outputs = {
            array: "".join(text.rsplit(_AT_MOST, 1)) if array in self.ragged else text
            for array, text in outputs.items()
        }
        self._function, self._outputs, self.data = reference, dict(self.outputs), data
        self.bounds = None if rtol is None and atol is None else (float(rtol or 0), float(atol or 0))
        self.choices = {axis: _choices(axis, values) for axis, values in dict(sizes or {}).items()}
        self.spacing = None if precision is None else _spacing(precision)
        self.any_order = _names(any_order)
        self.benign_races = benign_races if isinstance(benign_races, bool) else _names(benign_races)
        if not isinstance(dtypes, Mapping):
            dtypes = {} if dtypes is None else dict.fromkeys(self.operands, dtypes)
        launch = {"block": block, "grid": grid, "multiple_of": multiple_of, "shapes": shapes}
        self.convention = Convention(
            dtypes={array: np.dtype(dtype) for array, dtype in dtypes.items()},
            initial={array: float(value) for array, value in dict(initial or {}).items()},
            null=_names(null),
            launch=launch,
        )
        self._validate()

    def _validate(self) -> None:
        if not self.inputs or not self.outputs or not self.axes:
            raise ValueError("a problem needs an input, an output and a named size")
        if both := set(self.axes) & set(self.operands):
            raise ValueError(f"{both.pop()} names both an array and a size")
        for name in self.inputs.keys() & self.outputs.keys():
            if self.inputs[name].split() != self.outputs[name].split():
                raise ValueError(f"{name} is updated in place, so it needs the same sizes both times")
        if unknown := set(self.convention.dtypes or ()) - set(self.operands):
            raise ValueError(f"dtypes names {unknown.pop()}; the arrays are {', '.join(self.operands)}")
        if unknown := set(self.convention.initial) - (self.outputs.keys() - self.inputs.keys()):
            raise ValueError(f"initial names {unknown.pop()}, which is not an output alone")
        if self.bounds and not all(bound >= 0 for bound in self.bounds):
            raise ValueError("rtol and atol cannot be negative")
        if self.bounds and self.spacing:
            raise ValueError("give precision, or rtol and atol, but not both: each sets the tolerance")
        racy = () if isinstance(self.benign_races, bool) else self.benign_races
        for option, given, what, known in [
            ("sizes", self.choices, "sizes", self.axes),
            ("any_order", self.any_order, "outputs", self.outputs),
            ("benign_races", racy, "arrays", self.operands),
        ]:
            if unknown := set(given) - set(known):
                raise ValueError(f"{option} names {unknown.pop()}; the {what} are {', '.join(known)}")
        if both := set(self.convention.null) & {*self.operands, *self.axes}:
            raise ValueError(f"{both.pop()} is to be a null pointer, so leave it out of inputs and outputs")
        for name in self.any_order:
            if not self.operands[name]:
                raise ValueError(f"any_order names {name}, which is one number")
            if name in self.convention.initial and name not in self.ragged:
                raise ValueError(
                    f"{name} may be in any order, so its padding could lie anywhere. Give its size as in "
                    f'"{_AT_MOST}N", and return only the elements that count'
                )
        self.shapes(self.fitted((64,)))

    def __repr__(self) -> str:
        return f"<Problem {self.name}>"

    @cached_property
    def axes(self) -> tuple[str, ...]:
        sizes = (size for sizes in self.operands.values() for size in sizes)
        return tuple(dict.fromkeys(name for size in sizes for name in formulas.names(size)))

    def shapes(self, sizes: Sizes) -> list[Sizes]:
        named = dict(zip(self.axes, sizes, strict=True))
        shapes = [tuple(formulas.evaluate(size, named) for size in each) for each in self.operands.values()]
        if not all(isinstance(size, int) for shape in shapes for size in shape):
            raise ValueError('put spaces between sizes, and no commas: "M N"')
        return shapes

    def allowed(self, axis: str, size: int, multiple: int = 1) -> int:
        """The next of the size's `choices`, or else the last. If it can, `multiple` divides it."""
        if (values := self.choices.get(axis)) is None:
            return size
        place = bisect_left(values, size)
        nearest = chain(values[place:], reversed(values[:place]))
        return next((each for each in nearest if each % multiple == 0), values[min(place, len(values) - 1)])

    def only(self, output: str) -> Self:
        part = copy.copy(self)
        part.outputs = {output: self._outputs[output]}
        return part

    def reference(self, *inputs: Any) -> Any:
        """The first output; `only` chooses another."""
        names = list(self._outputs)
        try:
            found = self._function(*(x.copy() if x.ndim else x[()] for x in inputs))
        except Exception as error:
            given = ", ".join(f"{name} {x.dtype}{list(x.shape)}" for name, x in zip(self.inputs, inputs))  # noqa: B905
            raise ProblemError(f"the reference of {self.name} fails on {given}: {error!r}") from error
        if not isinstance(found, Mapping):
            several = isinstance(found, tuple) or (isinstance(found, list) and len(names) > 1)
            values = found if several else [found]
            found = dict(zip(names, values, strict=True)) if len(values) == len(names) else {}
        if found.keys() != set(names) or any(np.asarray(x).dtype.kind not in "biuf" for x in found.values()):
            raise ProblemError(
                f"the reference of {self.name} must return real numbers for {', '.join(names)}"
            )
        return np.asarray(found[next(iter(self.outputs))])

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """Nothing is known of the arithmetic, so see how far rounding moves the result."""
        if self.bounds:
            return self.bounds[0] * np.where(np.isfinite(truth), abs(truth), 0) + self.bounds[1]
        *_, widest = self.tolerances(inputs, truth, out_dtype, self.spacing or rounding.SINGLE, 0.0)
        return widest

    def tolerances(
        self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype, spacing: float, usual: float
    ) -> Iterator[Any]:
        """Ever wider ones, of which the last counts. The arguments are those of `rounding.bounds`."""
        if out_dtype.kind in "biu":
            yield 0.0
            if spacing >= rounding.SINGLE:
                yield from rounding.jumps(self.like(inputs, truth), inputs, truth, spacing)
        elif spacing * rounding.terms(inputs, truth) > 2:
            yield math.inf  # a sum this long may stop growing altogether
        else:
            size, tried = np.where(np.isfinite(truth), abs(truth), 0), max(spacing, rounding.SINGLE)
            for smooth, tipped in rounding.bounds(self.like(inputs, truth), inputs, truth, tried, usual):
                error = smooth + tipped + _FLUSHED if spacing == tried else smooth * (spacing / tried)
                yield rounded(size, error, out_dtype)

    def like(self, inputs: Sequence[np.ndarray], truth: np.ndarray) -> rounding.Function:
        """The reference, for inputs that differ a little from these, which gave `truth`."""

        @cache
        def usual_lines() -> int:
            with rounding.counted_lines(self._function) as lines:
                self.reference(*inputs)
            return next(lines)

        def function(changed: Sequence[np.ndarray]) -> np.ndarray:
            try:
                with rounding.counted_lines(self._function, most=4 * usual_lines() + 100):
                    found = self.reference(*changed).astype(np.float64)
            except ProblemError:  # it may take nothing but plain float64
                return truth
            if found.size != truth.size:  # a near tie decides whether an element is kept
                return np.full(truth.shape, 1e300)
            found = found.reshape(truth.shape)
            return np.sort(found) if next(iter(self.outputs)) in self.any_order else found

        return function


def _names(names: Names) -> tuple[str, ...]:
    return tuple(names.replace(",", " ").split() if isinstance(names, str) else names)


def _choices(axis: str, values: Any) -> Sequence[int]:
    found: Sequence[int]
    try:
        found = values if isinstance(values, range) and values.step > 0 else []
        found = found or sorted(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        found = []
    if not found or found[0] < 1:
        raise ValueError(f"sizes gives {axis} a positive integer, or several, as in a range; got {values!r}")
    return found


def _spacing(precision: Any) -> float:
    names = {"tf32": "float16", "half": "float16"}  # TF32 has as many digits
    try:
        eps = float(ml_dtypes.finfo(np.dtype(names.get(precision, precision))).eps)
    except (TypeError, ValueError):
        eps = 0.0
    if not rounding.SINGLE <= eps <= 2.0**-7:
        raise ValueError(f"precision is float32, tf32, float16 or bfloat16; got {precision!r}")
    return eps
