"""`PythonFunction`: a function that takes the inputs, launches kernels, and returns the results."""

import contextlib
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gemmbook.checker import python_calls
from gemmbook.checker.host_work import HostWork
from gemmbook.checker.launcher import LaunchEstimates
from gemmbook.checker.python_calls import Raised
from gemmbook.checker.python_signature import Signature
from gemmbook.checker.python_work import Masks, Record, other_values, require_kernels
from gemmbook.checker.settings import Settings, is_possible
from gemmbook.compiler.signature import Parameter
from gemmbook.emulator import Counters, Trace
from gemmbook.emulator.supervision import note_work, supervised
from gemmbook.errors import GemmbookError, WorkLimitError
from gemmbook.frontends.emulation import emulate
from gemmbook.frontends.languages import replaced
from gemmbook.ops import Problem
from gemmbook.ops.problem import ProblemError
from gemmbook.ops.spec import Sizes
from gemmbook.plan import elements
from gemmbook.runtime.choice import EMULATOR
from gemmbook.runtime.device import Argument, Launch, arrays_of
from gemmbook.scripts import clock
from gemmbook.verify import poison, problem_inputs, random_operands

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate

Given = Mapping[str, Any]
Values = Callable[[Given], Sequence[Any]]  # for each parameter, from the arrays
Launching = Callable[[Launch, Sequence[Argument], Callable[..., Trace | None]], Trace | None]
_TRIALS = (32,), (128,)


@dataclass(frozen=True, eq=False)
class PythonFunction:
    """To the checker it has a kernel's `parameters`, with one for each result that it returns.

    `dtypes` has a type for each operand. It is given PyTorch's tensors if it `takes_tensors`.
    """

    function: Callable[..., Any]
    signature: Signature
    settings: Settings
    dtypes: Mapping[str, np.dtype] = field(default_factory=dict)
    takes_tensors: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any], settings: Settings) -> Self:
        """Find by trial which arrays it takes. One that takes none is judged on the likeliest."""
        blank = cls(function, Signature.of(function, settings), settings)
        has_torch = "torch" in sys.modules or (blank._mentions_torch and find_spec("torch"))
        libraries = [blank._mentions_torch, not blank._mentions_torch] if has_torch else [False]
        forms = [replace(blank, dtypes=d, takes_tensors=t) for t in libraries for d in _types(settings)]
        converting = None
        for form in forms:
            if converting and form.takes_tensors != converting.takes_tensors:
                break
            if (found := form._as_it_returns()) is not None:
                if found.dtypes == form.dtypes or isinstance(settings.spec, Problem):
                    return found
                converting = converting or (found if settings.spec.converts else form)
        return converting or forms[0]

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def parameters(self) -> list[Parameter]:
        return self.signature.parameters(self.dtypes)

    @property
    def _plain(self) -> Any:
        function = inspect.unwrap(self.function)
        return getattr(function, "func", getattr(function, "forward", function))

    @property
    def _file(self) -> str:
        return getattr(getattr(self._plain, "__code__", None), "co_filename", "")

    @property
    def _mentions_torch(self) -> bool:
        names = set(getattr(getattr(self._plain, "__code__", None), "co_names", ()))
        has_torch = "torch" in getattr(self._plain, "__globals__", ())
        return "torch" in names or (has_torch and not names & {"np", "numpy"})

    def _as_it_returns(self) -> Self | None:
        """With the types of the results that it gives. None if it raises an exception."""
        settings, spec = self.settings, self.settings.spec
        shapes = [sizes for sizes in map(settings.fit, _TRIALS) if is_possible(spec, sizes)]
        for sizes in (
            sizes for sizes in shapes if np.prod(sizes, dtype=float) <= 2**21 or sizes == shapes[0]
        ):
            try:
                given = self._arrays(sizes, 0)
                values = self.signature.trial_values(sizes, given)
                results = self._call(sizes, values, given, lambda *_: None)
            except Raised:
                continue
            except (GemmbookError, ProblemError):
                break
            stated = spec.convention.dtypes or {}
            found = {name: x.dtype for name, x in results.items() if name not in (*stated, *spec.inputs)}
            found = {name: x for name, x in found.items() if results[name].ndim or x.itemsize < 8}
            return replace(self, dtypes={**self.dtypes, **found})
        else:
            return None if shapes else self
        return self

    def run(self, sizes: Sizes, given: Given, values: Values, *, trace: bool) -> Counters:
        """The sum of the counters of all its launches, if they are traced. Raises `HostWork` if not."""
        spec, total = self.settings.spec, Counters()
        before = {name: np.copy(given[name]) for name in spec.operands}

        def recorded(arrays: Given, spoilt: Masks, most_launches: float = math.inf) -> Record:
            record = Record(spoilt)

            def launching(launch: Launch, args: Sequence[Argument], run: Callable[..., Any]) -> Any:
                if len(record.steps) > most_launches:
                    raise WorkLimitError("it does not end on this data")
                with record.launching(launch, args, python_calls.place(self._file, _stack())[1]):
                    counters = run(trace=trace)
                if counters:
                    total.add(counters)
                return counters

            for name in spec.inputs:
                record.add_input(arrays[name])
            record.results = self._call(sizes, values(arrays), arrays, launching)
            return record

        def again(seed: int, spoilt: Masks, *, invents: bool = True) -> Record | None:
            """An input that ignores the seed gets invented values, unless the function fails on those."""
            arrays = {name: x.copy() for name, x in before.items()}
            has_invented = False
            with contextlib.suppress(GemmbookError, ProblemError), supervised(True):
                for name, x in self._arrays(sizes, seed).items() if seed else ():
                    if name in spec.inputs and x.ndim:
                        part = arrays[name][(*map(slice, x.shape),)]
                        if invents and x.size and x.tobytes() == part.tobytes():
                            x, has_invented = other_values(x), True
                        part[...] = x
                most = 4 * len(first.steps) + 64 if has_invented else math.inf
                return recorded({**given, **arrays}, spoilt, most)
            return again(seed, spoilt, invents=False) if has_invented else None

        first = recorded(given, {})
        if not trace:
            require_kernels(first, again, spec.moves_bits)
        for name, result in first.results.items():
            self._store(name, result, self._upright(name, given[name]))
        return total

    def estimate(self, given: Given, values: Values, *, run: bool) -> "Estimate":
        """For all its launches, one after another. Unless they are `run`, none of them changes any memory."""
        estimates = LaunchEstimates()

        def launching(launch: Launch, args: Sequence[Argument], go: Callable[..., Any]) -> Any:
            estimates.add(launch, partial(EMULATOR.estimate, launch, args))
            return go(trace=False) if run else None

        self._call(None, values(given), given, launching, estimates.operators.append)
        return estimates.total()

    def _arrays(self, sizes: Sizes, seed: int) -> dict[str, np.ndarray]:
        spec, dtypes = self.settings.spec, self.dtypes
        shapes = dict(zip(spec.operands, spec.shapes(sizes), strict=True))
        arrays = {name: poison(np.empty(shapes[name], dtypes[name])) for name in spec.outputs}
        if isinstance(spec, Problem):
            arrays |= problem_inputs(spec, sizes, dtypes, seed=seed)
        else:
            first, *_, last = dtypes.values()
            arrays |= zip(spec.inputs, random_operands(spec, sizes, first, last, seed=seed), strict=False)
        return {name: self._upright(name, x).astype(dtypes[name], "C") for name, x in arrays.items()}

    def _upright(self, name: str, array: np.ndarray) -> np.ndarray:
        """A column-major matrix is stored as its transpose."""
        return array.T if name in self.settings.column_major else array

    def _call(
        self,
        sizes: Sizes | None,
        values: Sequence[Any],
        given: Given,
        launching: Launching,
        on_operators: Callable[[float], object] | None = None,
    ) -> dict[str, np.ndarray]:
        """The results. An autotuned kernel takes the configuration whose turn it is at these `sizes`.

        `on_operators` is told the estimated seconds of all that PyTorch and CuPy did on the GPU.
        """
        spec, original = self.settings.spec, EMULATOR.run
        roles = {id(given[name]): name for name in spec.operands}

        def passed(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            value = self._upright(roles.get(id(value), ""), value)
            return python_calls.as_tensor(value) if self.takes_tensors else value

        def run(launch: Launch, args: Sequence[Argument], *, trace: bool) -> Trace | None:
            if any(str(f.f_globals.get("__name__")).startswith("gemmbook.ops.") for f, _ in _stack()):
                raise HostWork("It calls one of gemmbook's ops, and the work is for kernels of its own.")

            def go(trace: bool, asked: bool = trace) -> Trace | None:
                with supervised(self._racy(launch, args, given)) as supervision:
                    traced = original(launch, args, trace=trace or asked)
                note_work(supervision.work)
                return traced

            with python_calls.fresh_memory_untouched():
                return launching(launch, args, go)

        with emulate(), _in_turn(sizes), replaced(EMULATOR, "run", run):
            arguments = list(map(passed, values))
            with python_calls.readers_code(self._file), python_calls.fresh_memory_poisoned():
                clock.current().is_running = bool(on_operators)
                returned = self.signature.results(self.signature.call(self.function, arguments))
                if on_operators:
                    on_operators(clock.current().seconds)
                results = {name: python_calls.as_array(x).copy() for name, x in returned.items()}
        return {
            name: results[name] if name in results else self._upright(name, given[name]).copy()
            for name in spec.outputs
        }

    def _racy(self, launch: Launch, args: Sequence[Argument], given: Given) -> list[str] | bool:
        """A result is in memory of the function's own, which is known by its size."""
        spec = self.settings.spec
        names = spec.benign_races if isinstance(spec, Problem) else False
        if isinstance(names, bool):
            return names
        others = [given[name] for name in spec.operands if name not in names]
        return [
            name
            for name, array in arrays_of(launch, args)
            if any(array.nbytes == given[each].nbytes for each in names)
            and not any(np.may_share_memory(array, other) for other in others)
        ]

    def _store(self, name: str, result: np.ndarray, target: np.ndarray) -> None:
        if name in getattr(self.settings.spec, "ragged", ()) and result.ndim == target.ndim:
            target = target[..., : result.shape[-1]]
        if result.squeeze().shape != target.squeeze().shape:
            raise Raised(f"It returns {name} with the shape {result.shape}, not {target.shape}.", "wrong")
        if result.dtype != target.dtype and result.ndim:
            raise Raised(f"It returns {name} as {result.dtype}, not {target.dtype}.", "wrong")
        result = result.astype(target.dtype).reshape(target.shape)
        fresh = np.full(result.itemsize, python_calls.UNWRITTEN_BYTE, np.uint8).view(result.dtype)[0]
        np.copyto(
            target, result, where=result.dtype.kind not in "iu" or result.itemsize < 4 or result != fresh
        )


def _stack() -> Iterator[Any]:
    return traceback.walk_stack(sys._getframe(1))


def _in_turn(sizes: Sizes | None) -> contextlib.AbstractContextManager[None]:
    if sizes is None or "triton" not in sys.modules:
        return contextlib.nullcontext()
    return import_module("gemmbook.frontends.triton.turns").taking_turn(sum(sizes))


def _types(settings: Settings) -> list[dict[str, np.dtype]]:
    """For each type that the op may be computed in, the type of each operand."""
    spec, stated = settings.spec, dict(settings.spec.convention.dtypes or {})
    if settings.dtype is not None:
        kinds = [settings.dtype]
    elif isinstance(spec, Problem):
        kinds = [*elements.FLOATS, np.dtype(np.int32)]
    else:
        kinds = sorted(spec.dtypes, key=lambda dtype: dtype != np.float32)
    found = []
    for kind in kinds:
        out = np.dtype(np.float32) if kind in elements.FLOAT8S else kind
        found.append(dict(zip(spec.operands, spec.operand_types(kind, out), strict=True)) | stated)
    if isinstance(spec, Problem):
        found = [each for each in found if _can_hold(settings, spec, each)] or found
    return list({tuple(each.values()): each for each in found}.values())


def _can_hold(settings: Settings, problem: Problem, dtypes: Mapping[str, np.dtype]) -> bool:
    """Not if the reference fails, as one for integers does on floats."""
    try:
        inputs = problem_inputs(problem, settings.fit((8,)), dtypes)
        problem.reference(
            *(x.astype(np.int64 if x.dtype.kind in "iu" else np.float64) for x in inputs.values())
        )
    except (TypeError, ValueError):
        return False
    return True
