"""`gemmbook qualify`."""

from itertools import groupby
from typing import Annotated

import typer

from gemmbook import ops
from gemmbook.cli.bench import bench
from gemmbook.cli.options import split
from gemmbook.cli.output import note, say
from gemmbook.errors import DeviceError, GemmbookError
from gemmbook.measure.qualification import first_failure
from gemmbook.ops import passes
from gemmbook.runtime.choice import get_gpu, why_no_gpu
from gemmbook.runtime.device import Device

SIZES = ["4096", "8192"]


def qualify(
    kernel: Annotated[
        list[str] | None,
        typer.Option("--kernel", "-k", metavar="NAME", help="Only these kernels.", show_default="all"),
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Also put the passes and the speeds in the book's results/.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Run the smaller tests on the emulator, and save nothing.")
    ] = False,
) -> None:
    """Test and time the Blackwell kernels, which have never run on hardware. Needs a GPU such as the B200.

    Each kernel is tested on ragged shapes in all its types. Those that are right are timed beside their
    baseline, such as cuBLAS, and saved as passed, which lets "auto" choose them on this kind of GPU.
    The exit code is 1 if any fails.
    """
    if record and dry_run:
        raise ValueError("only a GPU's run can be recorded; leave out --record or --dry-run")
    steps = _chosen(split(kernel))
    gpu = None if dry_run else _gpu_for(steps)
    failed: list[ops.Step] = []
    for op, group in groupby(steps, lambda step: step.op):
        right = []
        for step in group:
            if gpu:  # until it has been both tested and timed
                passes.save(step, gpu, passed=False)
            if failure := first_failure(step, "gpu" if gpu else "emulator"):
                say(f"✗ {op} {step.name}: {failure}")
                failed.append(step)
                if gpu and record:  # in place of any pass that the book has
                    passes.save(step, gpu, passed=False, in_book=True)
            else:
                say(f"✓ {op} {step.name} is right on the {gpu.name if gpu else 'emulator'}")
                right.append(step)
        if gpu and right:
            try:
                _time_and_save(right, gpu, record)
            except GemmbookError as error:
                say(f"✗ {op}, while it was timed: {error}")
                failed += right
    if dry_run:
        note("Nothing was timed or saved: only a GPU can give a pass.")
    if failed:
        names = ", ".join(f"{step.op} {step.name}" for step in failed)
        raise GemmbookError(f'these did not pass, so "auto" will not choose them: {names}')


def _chosen(names: list[str]) -> list[ops.Step]:
    steps = [step for step in ops.kernels() if step.needs_pass]
    known = dict.fromkeys(step.name for step in steps)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{unknown[0]!r} is not one of the kernels that need a pass: {', '.join(known)}")
    return [step for step in steps if not names or step.name in names]


def _gpu_for(steps: list[ops.Step]) -> Device:
    if not (reason := why_no_gpu()):
        gpu = get_gpu()
        if all(step.supports(gpu.arch) for step in steps):
            return gpu
        reason = f"the {gpu.name} (sm_{gpu.arch}) has none"
    raise DeviceError(
        f"these kernels need a GPU with tensor memory, such as a B200, but {reason}. "
        "`gemmbook qualify --dry-run` tests them on the emulator."
    )


def _time_and_save(steps: list[ops.Step], gpu: Device, record: bool) -> None:
    """The benchmark checks its results too, and raises if one is wrong."""
    bench([steps[0].op], [step.name for step in steps], SIZES, record=record, dtype=steps[0].dtypes[-1].name)
    for step in steps:
        passes.save(step, gpu, passed=True, in_book=record)
    note(f'Saved as passed on sm_{gpu.arch}, so "auto" may choose: {", ".join(step.name for step in steps)}')
