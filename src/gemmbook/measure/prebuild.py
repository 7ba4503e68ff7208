"""What to compile ahead of time: every program that the ops launch on row-major arrays.

Only a product with a side of 1, or with at most 16 columns, may need more, which it then compiles itself.
So may an op that holds a row in registers, and the transpose of a thin matrix: their code depends on the
row's length.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from gemmbook import ops
from gemmbook.compiler import nvrtc, sources
from gemmbook.compiler.unit import TranslationUnit
from gemmbook.errors import DeviceError
from gemmbook.gpus import architecture
from gemmbook.measure.case import Case
from gemmbook.measure.space import Space, combinations
from gemmbook.ops.registry import SPECS, named_step
from gemmbook.ops.requests import dense_request, plan_for
from gemmbook.ops.steps import Step
from gemmbook.plan import elements
from gemmbook.plan.variants import Variant
from gemmbook.runtime.arrays import as_dtype
from gemmbook.runtime.device import Device
from gemmbook.runtime.emulated import Emulator

# Sizes are arguments, not constants. They choose code only through the rows that they leave unaligned, and
# the kernel and tile that "auto" takes. These shapes reach all of that, with the op's `variations`.
_PROBES = [(m, n, k) for m in (2, 256) for n, k in [(256, 4096), (253, 4093), (253, 4096), (256, 4093)]]
_PROBES += [(8192, 8192, 4096), (8191, 8189, 4093)]
_MOVED = ("float16", "float32", "float64")  # one type of each size


def jobs(
    arch: int, op_names: Sequence[str] = (), kernels: Sequence[str] = (), dtypes: Sequence[Any] = ()
) -> list[TranslationUnit]:
    """The programs for a GPU of `arch`. An empty choice of ops, kernels or input types means all of them.

    With no Tile compiler, CUDA Tile kernels are left out unless they are named.
    """
    device = Emulator(arch)
    types = [as_dtype(dtype) for dtype in dtypes]
    variants: dict[Variant, None] = {}
    steps: dict[tuple[Case, Step], None] = {}
    used = set()
    for op in op_names or SPECS:
        spec = ops.spec_of(op)
        for dtype in _input_types(spec, types, named=bool(op_names)):
            for out_dtype in dict.fromkeys(
                [spec.result_types(dtype)[0], *[elements.FLOAT32] * spec.converts]
            ):
                cases = [Case.of(op, spec.fitted(shape), dtype, out_dtype) for shape in _PROBES]
                for kernel in kernels or [*_compilable(op), "auto"]:
                    if _can_run(cases[0], kernel, device):
                        used.add(kernel)
                        steps |= dict.fromkeys((case, _step(case, kernel, device)) for case in cases)
                        variants |= dict.fromkeys(
                            v for case in cases for v in _variants(case, kernel, device)
                        )
    for case, step in steps:
        request = dense_request(case.spec, step, device, case.shape, case.dtype, case.out_dtype)
        for other, options in case.spec.variations(step, device):
            plan = plan_for(request._replace(kernel=other, options=options))
            variants |= dict.fromkeys(call.variant for call in plan.calls)
    if unused := [kernel for kernel in kernels if kernel not in used]:
        raise ValueError(
            f"there is no kernel {unused[0]!r} for these ops and types on sm_{arch}; "
            f"`gemmbook list --arch sm_{arch}` shows what there is"
        )
    return list(dict.fromkeys(job_for(variant, arch) for variant in variants))


def candidates(
    arch: int, programs: Sequence[TranslationUnit], space: Space | None = None
) -> list[TranslationUnit]:
    """What else `tune` needs for the CUDA Tile kernels among `programs`. It can compile others itself."""
    names = {job.name for job in programs if sources.is_tile(job.source)}
    tunable = [step for step in ops.kernels() if step.name in names and step.space]
    if space is not None and not tunable:
        raise ValueError("a space is built only for a tunable CUDA Tile kernel, such as tile_tuned")
    found = (
        job_for(call.variant, arch)
        for step in tunable
        for candidate in combinations(step, space)
        for call in Case.of(step.op, 256, step.dtypes[0]).plan(candidate, Emulator(arch)).calls
    )
    return [job for job in dict.fromkeys(found) if job not in programs]


def job_for(variant: Variant, arch: int) -> TranslationUnit:
    """The job that `variant.compile(arch)` looks up in the cache."""
    path, defines = variant.path, tuple(sorted((name, str(value)) for name, value in variant.types))
    job = TranslationUnit(
        variant.source(), path.stem, defines, arch, path.name, (path.parent, *sources.library_folders())
    )
    return job.for_arch(arch) if architecture(arch).has("tcgen05") else job  # which has to read the headers


def _input_types(spec: ops.Spec, wanted: list[Any], named: bool) -> list[Any]:
    """An op that was not named passes over the types that are only for other ops."""
    if not wanted:
        return list(map(as_dtype, _MOVED) if spec.moves_bits else spec.dtypes)
    known = {dtype for each in SPECS.values() for dtype in each.dtypes}
    return [dtype for dtype in wanted if named or dtype in spec.dtypes or dtype not in known]


def _compilable(op: str) -> list[str]:
    steps = [step for step in ops.kernels(op) if step.family != "triton"]  # Triton has its own cache
    return [step.name for step in steps if step.emulated or not nvrtc.why_no_tile_compiler()]


def _can_run(case: Case, kernel: str, device: Device) -> bool:
    try:
        return named_step(case.op, _step(case, kernel, device), case.dtype, device).family != "triton"
    except (DeviceError, TypeError, ValueError):
        return False


def _step(case: Case, kernel: str, device: Device) -> Step:
    return (
        case.spec.untuned(device, case.dtype, case.shape) if kernel == "auto" else ops.step(case.op, kernel)
    )


def _variants(case: Case, kernel: str, device: Device) -> Iterator[Variant]:
    request = dense_request(case.spec, kernel, device, case.shape, case.dtype, case.out_dtype)
    return (
        call.variant
        for each in (request, request._replace(overlapping=True))
        for call in plan_for(each).calls
    )
