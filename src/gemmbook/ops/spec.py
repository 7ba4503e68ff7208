"""`Spec`: all that the rest of gemmbook knows about an op."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import cycle, islice
from typing import Any, Literal, NamedTuple

import ml_dtypes
import numpy as np

from gemmbook.ops import passes, tunings
from gemmbook.ops.convention import Convention
from gemmbook.ops.diagnosis import UNKNOWN, Data, Evidence, by_place
from gemmbook.ops.steps import Step
from gemmbook.plan import elements
from gemmbook.plan.launches import Plan
from gemmbook.plan.operands import View, dense_strides
from gemmbook.runtime.arrays import Layout
from gemmbook.runtime.device import Device

Autocast = Literal["lower", "float32", "widest"] | None
Sizes = tuple[int, ...]
Options = tuple[tuple[str, Any], ...]  # an op's own keyword arguments, such as alpha


class Baseline(NamedTuple):
    """What an op is timed against. `run` takes CuPy arrays, the results last, and uses the current stream."""

    name: str
    run: Callable[..., object]


class Result(NamedTuple):
    """One result of a call. A new array for it is row-major, unless it is to be `column_major`."""

    shape: Sizes
    dtype: np.dtype
    column_major: bool = False


class ForwardCall(NamedTuple):
    """What `Spec.gradient` is told about the call that it differentiates."""

    saved: tuple[Any, ...]  # the tensors that `Spec.saves` names, with None for an input that was left out
    options: Mapping[str, Any]
    wanted: frozenset[str]  # the inputs that need a gradient
    run: Callable[..., Any]  # like `ops.run`, on the call's own device


class Spec:
    """An op. A subclass gives `name`, `inputs`, `outputs`, `reference` and a `ladder`; the rest has defaults.

    An operand is a name and its named sizes: `{"A": "M K", "B": "K N"}`. The op's type is its first input's.
    """

    name: str
    inputs: Mapping[str, str]  # those that benchmarks and the checker pass
    outputs: Mapping[str, str]
    optional: Mapping[str, str] = {}  # the inputs that a call may leave out, whether or not in `inputs`
    ladder: tuple[Step, ...] = ()  # in teaching order
    dtypes: tuple[np.dtype, ...] = elements.FLOATS  # of the inputs
    fixed_types: Mapping[str, np.dtype] = {}  # the operands whose type is not the op's, such as indices
    converts = False  # the results may have another type than the inputs
    column_major: tuple[str, ...] = ()  # the inputs that benchmarks store column by column
    fits_any_out = False  # the results are whatever arrays the call gives as `out`
    moves_bits = False  # there is no arithmetic, so every bit must arrive
    exact_on_integers = False  # small integers leave no room for rounding
    hard_data: tuple[Data, ...] = ()  # the kinds of values that the checker also gives to the first input
    _form_of: "Spec | None" = None  # the registered op, in a form of it that has other inputs

    def __repr__(self) -> str:
        return f"<Spec {self.name}>"

    # Shapes and types

    @cached_property
    def operands(self) -> dict[str, list[str]]:
        """The named sizes of each input, and then of each result."""
        return {name: axes.split() for name, axes in {**self.inputs, **self.outputs}.items()}

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The names of the sizes, in the order that a shape and a kernel's parameters give them."""
        return tuple(dict.fromkeys(axis for axes in self.operands.values() for axis in axes))

    def shapes(self, sizes: Sizes) -> list[Sizes]:
        """The shape of each operand."""
        named = dict(zip(self.axes, sizes, strict=True))
        return [tuple(named[axis] for axis in axes) for axes in self.operands.values()]

    def operand_types(self, dtype: np.dtype, out_dtype: np.dtype) -> list[np.dtype]:
        """The type of each operand."""
        return [
            self.fixed_types.get(name, dtype if name in self.inputs else out_dtype) for name in self.operands
        ]

    def sizes(self, shapes: Sequence[Sizes]) -> Sizes:
        """The sizes that inputs of these shapes stand for."""
        named: dict[str, int] = {}
        for (name, axes), shape in zip(self.operands.items(), shapes, strict=False):
            wanted = tuple(map(named.setdefault, axes, shape))
            if len(shape) != len(axes) or wanted != shape:
                known = "".join(f", with {axis} = {named[axis]}" for axis in axes if len(shape) == len(axes))
                raise ValueError(f"{name} must have shape ({', '.join(axes)}){known}; got {shape}")
        return tuple(named[axis] for axis in self.axes)

    @property
    def rank(self) -> int:
        """How many of the sizes are large in a typical shape. `fitted` supplies any others."""
        return len(self.axes)

    def fitted(self, pattern: Sizes) -> Sizes:
        """One size for each axis, taken in turn from `pattern`."""
        return tuple(islice(cycle(pattern), len(self.axes)))

    def square(self, size: int) -> Sizes:
        """The sizes that one number stands for, as in `gemmbook bench --size 1024`."""
        return (size,) * len(self.axes)

    def result_types(self, dtype: np.dtype) -> tuple[np.dtype, ...]:
        """Those that inputs of this type may give, the default first."""
        others = [other for other in self.dtypes if other != dtype] if self.converts else []
        return dtype, *others

    def result_type(self, dtype: np.dtype, asked: np.dtype | None) -> np.dtype:
        """What inputs of `dtype` give, if the caller has `asked` for this type or for none."""
        types = self.result_types(dtype)
        if asked is None or not self.converts:
            return types[0]
        if asked not in types:
            raise TypeError(f"the result's type must be one of {elements.names(types)}; got {asked}")
        return asked

    def check(self, inputs: Sequence[Layout], options: Options) -> None:
        """Refuse inputs of the wrong shape or type."""
        self.sizes([layout.shape for layout in inputs])
        self.check_types(inputs)

    def check_types(self, inputs: Sequence[Layout]) -> None:
        alike = {}
        for name, layout in zip(self.inputs, inputs, strict=False):
            if name not in self.fixed_types:
                alike[name.lower()] = layout.dtype
            elif layout.dtype != self.fixed_types[name]:
                raise TypeError(f"{name.lower()} must be {self.fixed_types[name]}; got {layout.dtype}")
        if inputs[0].dtype not in self.dtypes or len(set(alike.values())) > 1:
            rule = "the same type, one" if len(alike) > 1 else "a type that is one"
            names, got = " and ".join(alike), " and ".join(map(str, alike.values()))
            raise TypeError(f"{names} must have {rule} of {elements.names(self.dtypes)}; got {got}")

    def check_values(
        self, values: Mapping[str, np.ndarray], inputs: Sequence[Layout], options: Options
    ) -> None:
        """Refuse integers that are out of range, before anything is written.

        `values` has the integer inputs by name, and is asked about only if they are on the host.
        The kernel must check them too, for those on a GPU.
        """

    def results(self, inputs: Sequence[Layout], dtype: np.dtype, options: Options) -> list[Result]:
        """The results for inputs that have passed `check`. `dtype` comes from `result_type`.

        Under `torch.compile` a size may be a symbol. Arithmetic on it is fine, but using it as a Python `int`
        ties the compiled code to its present value.
        """
        return [
            Result(self.result_shape(axes.split(), inputs), self.fixed_types.get(name, dtype))
            for name, axes in self.outputs.items()
        ]

    def result_shape(self, axes: Sequence[str], inputs: Sequence[Layout]) -> Sizes:
        """The shape of a result with these named sizes, each taken from the first input that has it."""
        named: dict[str, int] = {}
        for name, layout in zip(self.inputs, inputs, strict=True):
            named = dict(zip(self.operands[name], layout.shape, strict=True)) | named
        return tuple(named[axis] for axis in axes)

    # A call's arguments

    @property
    def required(self) -> dict[str, str]:
        return {name: axes for name, axes in self.inputs.items() if name not in self.optional}

    def split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], Any]:
        """An array for each operand, as a call's inputs and its `out`."""
        inputs, results = operands[: len(self.inputs)], tuple(operands[len(self.inputs) :])
        return inputs, results if len(results) > 1 else results[0]

    def arrange(
        self, inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Move any optional input that was passed by name to its position, after the required ones."""
        if not self.optional or not [name for name in self.optional if name.lower() in options]:
            return inputs, options
        given = max(len(inputs) - len(self.required), 0)
        names = [name.lower() for name in self.optional][given:]
        if len(inputs) < len(self.required) or not any(name in options for name in names):
            return inputs, options
        rest = {name: value for name, value in options.items() if name not in names}
        return (*inputs, *[options.get(name) for name in names]), rest

    def bind(self, *inputs: Any, **options: Any) -> tuple["Spec", tuple[Any, ...], Options]:
        """From a call's arguments: the form of the op that they ask for, its arrays, and its options."""
        count = len(self.required)
        if not count <= len(inputs) <= count + len(self.optional):
            takes = f"{count} to {count + len(self.optional)}" if self.optional else count
            raise TypeError(f"{self.name} takes {takes} input arrays; got {len(inputs)}")
        pairs = zip(self.optional.items(), inputs[count:], strict=False)
        extra = {operand: array for operand, array in pairs if array is not None}
        return self.also_reading(*extra), (*inputs[:count], *extra.values()), self.options(**options)

    @cache  # noqa: B019  (specs last as long as the process)
    def also_reading(self, *operands: tuple[str, str]) -> "Spec":
        """The form of the op whose inputs are the required ones and these, each a name and its sizes."""
        form = copy.copy(self)
        vars(form).pop("operands", None)
        form._form_of = self._form_of or self
        form.inputs = {**self.required, **dict(operands)}
        return self if form.inputs == self.inputs else form

    def options(self) -> Options:
        """The op's own keyword arguments, checked, as the (name, value) pairs that `plan` gets.

        An override's parameters are also those of the PyTorch operator, so each needs a default and a type:
        `bool`, `int`, `float` or `str`, perhaps `| None`. One whose name ends in "dtype" is an element type.
        """
        return ()

    # Launching

    def reads_result(self, options: Options) -> bool:
        return False

    def work(self, inputs: Sequence[Layout]) -> int:
        """The fewest operations that the emulator could spend, so that it can refuse a huge call at once."""
        return 10 * max(math.prod(layout.shape) for layout in inputs)

    def plan(self, plan: Plan, step: Step | None, views: Sequence[View], options: Options) -> None:
        """Add the launches that fill the results. `views` has every operand. With no `step`, choose one."""
        inputs, dtype = views[: len(self.inputs)], views[0].dtype
        sizes = self.sizes([view.shape for view in inputs])
        out_dtype = views[len(inputs)].dtype if self.converts else dtype
        step = step or self.choose(plan.device, dtype, out_dtype, sizes)
        step.launcher(plan, step, views, sizes, **dict(options))

    def choose(self, device: Device, dtype: np.dtype, out_dtype: np.dtype, sizes: Sizes) -> Step:
        """What "auto" runs: the autotuner's winner for a shape like this one, or else `untuned`."""
        return self.tuned(device, dtype, out_dtype, sizes) or self.untuned(device, dtype, sizes)

    def tuned(self, device: Device, dtype: np.dtype, out_dtype: np.dtype, sizes: Sizes) -> Step | None:
        """The autotuner's winner for a shape like this one, if it still launches what was timed."""

        def benchmarked(step: Step, sizes: Sizes) -> Plan:
            spec = self._form_of or self
            views = spec.dense_views(sizes, dtype, out_dtype)
            spec.plan(plan := Plan(device, len(views), len(spec.outputs)), step, views, spec.options())
            return plan

        return tunings.best(device, self.ladder, dtype.name, out_dtype.name, sizes, benchmarked)

    def dense_views(self, sizes: Sizes, dtype: np.dtype, out_dtype: np.dtype) -> list[View]:
        """The operands of a benchmark, which are fresh arrays."""
        operands = zip(self.operands, self.shapes(sizes), self.operand_types(dtype, out_dtype), strict=True)
        return [
            View(buffer, shape, (1, shape[0]) if name in self.column_major else dense_strides(shape), each)
            for buffer, (name, shape, each) in enumerate(operands)
        ]

    def takes(self, step: Step, sizes: Sizes) -> bool:
        """Whether `step` can run at these sizes. If not, a benchmark of the whole ladder leaves it out."""
        return True

    def untuned(self, device: Device, dtype: np.dtype, sizes: Sizes) -> Step:
        """The rule's choice. By default, the highest step that can run, and has any pass that it needs."""
        able = [step for step in self.ladder if dtype in step.dtypes and passes.allows(step, device.arch)]
        if not able:
            raise TypeError(f"{self.name} has no kernel for {dtype} on sm_{device.arch}")
        return able[-1]

    def variations(self, step: Step, device: Device) -> Iterator[tuple[Step, Options]]:
        """For `gemmbook build`: other forms that a call of `step` may take, which need other code."""
        return iter(())

    def trials(self, step: Step, call: Callable[..., Any], dtype: np.dtype) -> Iterator[tuple[str, bool]]:
        """For `gemmbook qualify`: try any other forms of `call`, and give each one's name and verdict."""
        return iter(())

    autocast: Autocast = None
    """The type that `torch.autocast` gives the float inputs: its own, float32 (on a GPU), or their widest."""

    # The gradient

    saves: tuple[str, ...] = ()
    """The inputs and results that `gradient` reads, which autograd keeps until the backward pass."""

    takes_none = False
    """Whether `gradient` takes None for a result that was not used. That saves making an array of zeros."""

    keeps_last_result = False
    """Whether the last of two results is only there to be saved. Such a form is for eager autograd alone."""

    def gradient(self, call: ForwardCall, *gradients: Any) -> Mapping[str, Any]:
        """The inputs' gradients by name, from one for each result. All are PyTorch's tensors.

        If one that is wanted is missing, the backward pass raises NotImplementedError.
        """
        return {}

    # The truth

    def reference(self, *inputs: Any) -> Any:
        """The right result, or a tuple of several, from float64 arrays of NumPy or CuPy.

        If `moves_bits`, the arrays keep their type.
        """
        raise NotImplementedError

    def tolerance(self, inputs: Sequence[Any], truth: Any, out_dtype: np.dtype) -> Any:
        """How far each element may be from `truth`. This suits a few float32 operations, or a sum.

        Of several results it is asked about one at a time, and `outputs` then has only that one.
        """
        terms = max(x.size for x in inputs) / max(truth.size, 1)
        scale = abs(truth) + math.sqrt(terms) * max(float(abs(x).max()) for x in inputs)
        return rounded(truth, (math.sqrt(terms) + 4) * 2.0**-23 * scale, out_dtype)

    def special_inputs(self, rng: np.random.Generator, sizes: Sizes) -> Mapping[str, np.ndarray]:
        """Test data for the inputs that cannot be plain random numbers, such as indices."""
        return {}

    probe: Callable[[Sequence[np.ndarray]], None] | None = None
    """Changes inputs of small integers into ones on which a sum that is kept in too few bits goes wrong."""

    def diagnose(self, evidence: Evidence) -> str:
        """The likely cause of a wrong result, as the end of a sentence that starts "Likely mistake:"."""
        return by_place(evidence.wrong) or UNKNOWN

    @cached_property
    def convention(self) -> Convention:
        """How a reader's kernel takes the op."""
        one_type = len(self.outputs) == 1 and not self.fixed_types
        return Convention() if one_type else Convention(dtypes=self.fixed_types)

    def only(self, output: str) -> "Spec":
        """The op whose `reference` and `tolerance` are those of one output."""
        if len(self.outputs) == 1:
            return self
        part, index = copy.copy(self), list(self.outputs).index(output)
        vars(part).update(
            outputs={output: self.outputs[output]}, reference=lambda *inputs: self.reference(*inputs)[index]
        )
        return part

    @property
    def submitted(self) -> "Spec":
        """The form of the op that a reader's kernel computes."""
        return self

    @property
    def landmarks(self) -> Sequence[str]:
        """The steps whose traffic the checker shows beside a reader's. They must compile in a moment."""
        return [step.name for step in self.ladder if step.family == "simt"]

    # Speed

    def flops(self, *sizes: int) -> int:
        """0 for an op whose speed is counted in bytes."""
        return 0

    def baseline(self, dtype: np.dtype) -> Baseline:
        return Baseline("memcpy", partial(_memcpy, len(self.inputs)))


def _memcpy(inputs: int, *arrays: Any) -> None:
    """A copy that reads and writes as many bytes as the op, so far as its largest input allows."""
    source, result = (max(some, key=lambda x: x.nbytes) for some in (arrays[:inputs], arrays[inputs:]))
    nbytes = min(source.nbytes, sum(x.nbytes for x in arrays) // 2)
    target = result if result.nbytes >= nbytes else type(result)(nbytes, np.uint8)
    target.data.copy_from_device_async(source.data, nbytes)


def rounded(truth: Any, error: Any, out_dtype: Any) -> Any:
    """A bound on the error, widened by one rounding of the result to `out_dtype`."""
    out = ml_dtypes.finfo(out_dtype)
    return error + float(out.eps) / 2 * (abs(truth) + error) + float(out.smallest_subnormal)
