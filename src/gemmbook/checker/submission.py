"""`Submission`: a reader's kernel, with all that it takes to launch it on any shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from gemmbook import ops
from gemmbook.checker import structs
from gemmbook.checker.grids import Grid
from gemmbook.checker.host_work import HostWatch
from gemmbook.checker.launcher import OwnLauncher
from gemmbook.checker.parameters import Binding, Role, bindings, is_tensor_map
from gemmbook.checker.python_function import PythonFunction
from gemmbook.checker.settings import Settings
from gemmbook.compiler.signature import Parameter
from gemmbook.emulator import Counters
from gemmbook.measure.case import Case
from gemmbook.ops import Spec, formulas
from gemmbook.ops.spec import Sizes
from gemmbook.runtime import Kernel, TensorMap
from gemmbook.runtime.launchable import Launchable

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate

T = TypeVar("T")
Judged = Kernel | OwnLauncher | PythonFunction
_ITS_OWN = Grid(lambda *sizes: 1)


@dataclass(frozen=True)
class Submission:
    """One reading of a kernel's parameters, under one grid."""

    kernel: Judged
    settings: Settings
    binding: Binding
    grid: Grid

    @classmethod
    def each(cls, kernel: Any, *arguments: Any, **options: Any) -> list[Self]:
        """The kernel in each way that it may have been written for. The arguments are `Settings.of`'s."""
        if is_function(kernel):
            return cls.of_function(kernel, Settings.of(*arguments, **options))
        if not isinstance(kernel, Kernel | OwnLauncher):
            raise TypeError(f"the kernel must be a gb.Kernel, such as %%cuda defines; got {kernel!r:.60}")
        return cls.under(kernel, Settings.of(*arguments, **options))

    @classmethod
    def under(cls, kernel: Kernel | OwnLauncher, settings: Settings) -> list[Self]:
        grids = settings.grids if isinstance(kernel, Kernel) else [_ITS_OWN]
        readings = bindings(kernel.name, parameters_of(kernel), settings)
        return [cls(kernel, settings, binding, grid) for binding in readings for grid in grids]

    @classmethod
    def of_function(cls, function: Callable[..., Any], settings: Settings) -> list[Self]:
        judged = PythonFunction.of(function, settings)
        dtypes = tuple(judged.dtypes[name] for name in settings.spec.operands)
        return [cls(judged, settings, Binding(tuple(judged.signature.all_roles), dtypes), _ITS_OWN)]

    @property
    def spec(self) -> Spec:
        return self.settings.spec

    @property
    def multiples(self) -> Sizes:
        return self.settings.multiples

    @property
    def dtypes(self) -> dict[str, np.dtype]:
        return dict(zip(self.spec.operands, self.binding.dtypes, strict=True))

    @property
    def bound(self) -> dict[str, Role]:
        """Each parameter's name, with what it is given."""
        return {p.name: role for p, role in zip(parameters_of(self.kernel), self.binding.roles, strict=True)}

    @property
    def extras(self) -> list[str]:
        """The factors and strides that the kernel takes."""
        convention = self.spec.convention
        return [name for name in (*convention.factors, *convention.strides) if name in self.binding.roles]

    def line_of(self, name: str) -> str:
        """What lies contiguous in this matrix."""
        return "column" if name in self.settings.column_major else "row"

    def by_rank(self, table: Sequence[T]) -> T:
        """A table's entry for an op with this many sizes: one, two, or three and more."""
        return table[min(self.spec.rank, len(table)) - 1]

    def fit(self, sizes: Sizes) -> Sizes:
        return self.settings.fit(sizes)

    def landmarks(self, sizes: Sizes) -> list[tuple[str, Case]]:
        """The book's steps that are shown beside the kernel, each with the same work."""
        spec, (dtype, *_, out_dtype) = self.spec, self.binding.dtypes
        out_dtype = out_dtype if spec.converts and out_dtype in spec.dtypes else dtype
        names = [name for name in spec.landmarks if dtype in ops.step(spec.name, name).dtypes]
        unseen = len(ops.spec_of(spec.name).axes) - len(sizes) if names else 0  # a copy's kernel sees one row
        return [(name, Case(spec.name, (1,) * unseen + sizes, dtype, out_dtype)) for name in names]

    def values(self, sizes: Sizes, given: Mapping[str, Any]) -> list[Any]:
        """For each parameter, an array or a number. `given` has the arrays, and any factor not neutral."""
        convention, named = self.spec.convention, dict(zip(self.spec.axes, sizes, strict=True))
        known = {name: factor.neutral for name, factor in convention.factors.items()} | named | dict(given)
        known |= {name: given[array].shape[-1] for name, array in convention.strides.items()}

        def value(p: Parameter, role: Role) -> Any:
            if not isinstance(role, str):
                return None if p.pointer else role
            found: Any = known[role] if role in known else formulas.evaluate(role, named)
            if role in self.spec.operands and not is_tensor_map(p):
                return (found if found.ndim else found.reshape(1)) if p.pointer else found.item()
            return found

        return list(map(value, parameters_of(self.kernel), self.binding.roles))

    def run(self, sizes: Sizes, given: Mapping[str, Any], *, trace: bool = False) -> Counters | None:
        """On the emulator."""
        kernel, settings = self.kernel, self.settings
        if isinstance(kernel, PythonFunction):
            return kernel.run(sizes, given, partial(self.values, sizes), trace=trace)
        if isinstance(kernel, OwnLauncher):
            return kernel.run(self.values(sizes, given), HostWatch(self.spec, given), trace=trace)
        launch = self._launch(kernel, sizes, given)
        if trace:
            return kernel.trace(*launch, shared_bytes=settings.shared_bytes)
        kernel.launch(*launch, shared_bytes=settings.shared_bytes, ignore=settings.ignore, device="emulator")
        return None

    def estimate(self, sizes: Sizes, given: Mapping[str, Any], *, run: bool) -> "Estimate":
        """With `run`, a launcher's kernels are also run, so that each sees what the last one wrote."""
        if isinstance(self.kernel, PythonFunction):
            return self.kernel.estimate(given, partial(self.values, sizes), run=run)
        if isinstance(self.kernel, OwnLauncher):
            return self.kernel.estimate(self.values(sizes, given), run=run)
        launch = self._launch(self.kernel, sizes, given)
        return self.kernel.estimate(*launch, shared_bytes=self.settings.shared_bytes)

    def _launch(self, kernel: Kernel, sizes: Sizes, given: Mapping[str, Any]) -> tuple[Any, Any, Any]:
        """The grid, the block and the arguments."""
        args = self.values(sizes, given)
        for place, p in enumerate(parameters_of(kernel)):
            if is_tensor_map(p):
                box = self.settings.boxes[str(self.binding.roles[place])]
                args[place] = TensorMap(args[place], box.box, swizzle=box.swizzle)
        return self.grid.blocks(*sizes), self.settings.block, structs.gathered(kernel, args)


def is_function(value: object) -> bool:
    """Whether it is host code, and not a kernel, which is launched as `kernel[grid]` or by a method."""
    return callable(value) and not isinstance(value, Launchable | type) and not hasattr(value, "__getitem__")


def parameters_of(kernel: Judged) -> Sequence[Parameter]:
    """A struct counts as its fields."""
    return structs.flattened(kernel) if isinstance(kernel, Kernel) else kernel.parameters


def times(sizes: Sizes) -> str:
    return "×".join(map(str, sizes))


def named(axes: Sequence[str], sizes: Sizes) -> str:
    """Such as "M×N = 33×65"."""
    return f"{'×'.join(axes)} = {times(sizes)}"
