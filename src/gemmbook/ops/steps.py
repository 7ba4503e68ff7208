"""`Step`, one rung of an op's ladder, and the simplest launcher for one."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import numpy as np

from gemmbook.compiler import sources
from gemmbook.compiler.program import parse_arch
from gemmbook.gpus import OLDEST_ARCH, Feature, architecture
from gemmbook.plan import packing
from gemmbook.plan.elements import arithmetic_types
from gemmbook.plan.launches import Arguments, Call, Plan
from gemmbook.plan.operands import View
from gemmbook.plan.variants import Variant, read_constants

Family = Literal["simt", "wmma", "mma", "hopper", "blackwell", "cute", "tile", "triton"]


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """A kernel in `kernels/<op>/<name>.cu`, and how to launch it.

    The file is the one place that states its tile sizes. Each top-level `constexpr int NAME = number` is one
    of the step's `parameters`; `space` lists the values of them that `gemmbook tune` tries by default.
    `flags` are those that describe the operands: they are 0 or 1, and the launcher's to set.
    `passed` has more parameters, with their defaults, which reach the kernel at launch and need no compile.
    The steps of `<op>_backward` lie beside those of `<op>`. One that lies elsewhere gives its `folder`.
    The family "triton" has `.py` files, whose parameters are `WARPS`, `STAGES` and each `tl.constexpr`.
    One that `needs_wgmma` runs on Hopper and on nothing later, as the whole family "hopper" does.
    The family "blackwell" needs tensor memory, which some later GPUs lack.
    """

    op: str
    name: str
    family: Family
    summary: str
    dtypes: tuple[np.dtype, ...]
    launcher: Callable[..., None]
    oldest_arch: int = OLDEST_ARCH
    space: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    overrides: Mapping[str, int] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    passed: Mapping[str, int] = field(default_factory=dict)
    folder: Path | None = None
    needs_wgmma: bool = False

    def __repr__(self) -> str:
        return f"<Step {self.op}/{self.label}>"

    @property
    def label(self) -> str:
        """The name, with any parameters that were set."""
        settings = ", ".join(f"{name}={value}" for name, value in self.overrides.items())
        return f"{self.name}({settings})" if settings else self.name

    @property
    def path(self) -> Path:
        return _path(
            sources.KERNELS, self.folder, self.op, self.name + (".py" if self.family == "triton" else ".cu")
        )

    @property
    def source(self) -> str:
        return self.variant({}).source()

    @property
    def emulated(self) -> bool:
        return self.family != "tile"

    @property
    def needs(self) -> Feature | None:
        """The instructions that tie the step to some GPUs, since not all later ones have them."""
        if self.family == "blackwell":
            return "tcgen05"
        return "wgmma" if self.needs_wgmma or self.family == "hopper" else None

    @property
    def needs_pass(self) -> bool:
        """Whether no GPU had run it when it was written. "auto" then waits for a record that one has."""
        return self.family == "blackwell"

    def supports(self, arch: int | str) -> bool:
        """Whether a GPU of this compute capability (75, 80, 90, ...) can run the step."""
        arch = arch if isinstance(arch, int) else parse_arch(arch)
        return architecture(arch).has(self.needs) if self.needs else arch >= self.oldest_arch

    @property
    def parameters(self) -> dict[str, int]:
        return {**read_constants(self.source), **self.passed, **self.overrides}

    @property
    def constants(self) -> SimpleNamespace:
        """`parameters`, as attributes."""
        return SimpleNamespace(**self.parameters)

    def with_parameters(self, **values: int) -> "Step":
        """The same step with other tile sizes. Pass it to an op as `kernel=`."""
        parameters = self.parameters
        for name, value in values.items():
            if name not in parameters:
                known = ", ".join(parameters) or "none"
                raise ValueError(f"{self.name} has no parameter {name!r}; its parameters are: {known}")
            least = 0 if name == "PAD" or name in self.flags or self.passed.get(name) == 0 else 1
            if type(value) is not int or not least <= value <= 65536:
                raise ValueError(f"{name} must be an integer from {least} to 65536; got {value!r}")
        return replace(self, overrides={**self.overrides, **values})

    def variant(self, types: Mapping[str, object]) -> Variant:
        compiled = {name: value for name, value in self.overrides.items() if name not in self.passed}
        return Variant.of(self.path, types, compiled)

    @property
    def settings(self) -> tuple[tuple[str, int], ...]:
        """The values of the `passed` parameters."""
        return tuple((name, self.overrides.get(name, default)) for name, default in self.passed.items())


@cache
def _path(kernels: Path, folder: Path | None, op: str, name: str) -> Path:
    return (folder or kernels / op.removesuffix("_backward")) / name


def find_step(ladder: Sequence[Step], label: str) -> Step:
    """One step, by its name or its label: "tiled", or "tiled(TILE=16)"."""
    if parts := re.fullmatch(r"(\w+)\((\w+=\d+(?:, ?\w+=\d+)*)\)", str(label)):
        settings = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", parts[2])}
        return find_step(ladder, parts[1]).with_parameters(**settings)
    for step in ladder:
        if step.name == label:
            return step
    names = ", ".join(step.name for step in ladder)
    raise ValueError(f"{ladder[0].op} has no kernel {label!r}; use 'auto' or one of: {names}")


@dataclass(frozen=True)
class DenseLauncher:
    """Launches a kernel `f(inputs..., results..., sizes..., options...)` that wants row-major arrays.

    `geometry` takes the step's constants and the op's sizes, and gives the grid and the block.
    """

    geometry: Callable[..., tuple[tuple[int, ...], tuple[int, ...]]]

    def __call__(
        self, plan: Plan, step: Step, views: Sequence[View], sizes: tuple[int, ...], **options: float
    ) -> None:
        inputs, results = views[: -plan.results], views[-plan.results :]
        variant = step.variant(arithmetic_types(inputs[0].dtype, results[0].dtype))
        grid, block = self.geometry(step.constants, *sizes)
        read = [packing.dense(plan, view) for view in inputs]
        with ExitStack() as stack:
            written = [stack.enter_context(packing.dense_result(plan, view)) for view in results]
            args: Arguments = *read, *written, *sizes, *options.values()
            plan.calls.append(Call(variant, grid, block, args, main=True))
