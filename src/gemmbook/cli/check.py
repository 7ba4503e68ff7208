"""`gemmbook check`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from gemmbook.checker import folders, marks, marks_files
from gemmbook.checker.api import wants_estimate
from gemmbook.checker.files import Source, find_op
from gemmbook.checker.grading import Grader
from gemmbook.checker.helper_files import find_helpers
from gemmbook.checker.marks import Mark, Scheme
from gemmbook.checker.python_files import is_python
from gemmbook.checker.rehearsal import rehearse
from gemmbook.checker.settings import Settings
from gemmbook.checker.workers import Allowance
from gemmbook.cli import check_options as given
from gemmbook.cli.options import Json
from gemmbook.cli.output import note, print_json, say
from gemmbook.compiler import parse_defines
from gemmbook.course import ReadyProblem
from gemmbook.errors import CompileError, DeviceError
from gemmbook.programs.nvcc import find_host_compiler, find_nvcc
from gemmbook.runtime import Kernel, get_device

_INTERRUPTED = 130


def check(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", exists=True, help="Files, or folders to search for .cu and .py files."
        ),
    ],
    op: given.Op = "matmul",
    block: given.Block = None,
    tile: given.Tile = None,
    grid: given.GridRule = None,
    shared_bytes: given.SharedBytes = 0,
    name: given.Name = None,
    launcher: given.Launcher = None,
    bind: given.Bind = None,
    tensor_map: given.Maps = None,
    define: given.Define = None,
    include: given.Include = None,
    link: given.Link = None,
    multiple_of: given.MultipleOf = "1",
    square: given.Square = False,
    shape: given.Shapes = None,
    dtype: given.Dtype = None,
    column_major: given.ColumnMajor = None,
    points: given.Points = None,
    budget: given.Budget = None,
    estimate: given.Estimate = None,
    estimate_at: given.EstimateAt = None,
    time_limit: given.TimeLimit = Allowance.seconds,
    memory_limit: given.MemoryLimit = Allowance.megabytes,
    jobs: given.Jobs = None,
    out: given.Out = None,
    csv: given.Csv = None,
    device: given.Timing = None,
    as_json: Json = False,
) -> None:
    """Test your own kernels on awkward shapes, or grade a class. Needs no GPU.

    The exit code is 0 if every file passes, 1 if any does not, and 2 if the options have a mistake.

    Example: `gemmbook check mine.cu --op softmax`
    """
    names = [each for each in (name, launcher, op) if each]
    files = list(dict.fromkeys(file for path in paths for file in _files(path, names, op)))
    try:
        spec, is_kernel = find_op(op), any([name, block, tile, grid, shared_bytes, tensor_map])
        if isinstance(spec, ReadyProblem):
            launcher = launcher or (None if is_kernel else spec.launcher)
            points = points or ",".join(map(str, spec.points))
            budget = [f"{marks.TIME}={spec.budget}", *(budget or ())]  # of two figures, the later counts
        if launcher and is_kernel:
            raise ValueError("a launcher chooses its own kernel, block, grid, shared memory and tensor maps")
        if launcher and not all(map(is_python, files)):  # a tool that is missing is no fault of the files
            find_host_compiler()
            find_nvcc(for_gpu=False)
        settings = Settings.of(
            spec,
            given.sizes("--block", block),
            grid,
            shared_bytes,
            1 if multiple_of == "1" else given.sizes("--multiple-of", multiple_of) or 1,
            given.sizes("--tile", tile),
            square=square,
            shapes=[given.sizes("--shape", each) or () for each in shape or ()],
            bind=given.bindings(bind),
            tensor_maps=given.tensor_maps(tensor_map),
            column_major=",".join(column_major or ()),
            estimate_at=given.sizes("--estimate-at", estimate_at),
            dtype=dtype,
        )
        rehearse(settings)
        files = [file for file in files if not any(file.resolve() == each.resolve() for each in link or ())]
        helpers = find_helpers(files, paths, launcher or name, include or ())
        for file, its_helpers in helpers.items():
            note(f"{file} is built with {', '.join(map(str, its_helpers))}.")
        if not (files := [file for file in files if not any(file in each for each in helpers.values())]):
            raise ValueError("every file is given to --link, so none is left to judge")
        source = Source(name, launcher, parse_defines(define or ()), include or (), link or (), helpers)
        if define:
            Kernel("__global__ void gemmbook_empty() {}", "gemmbook_empty", defines=source.defines)
        scheme = Scheme(given.points(points, budget), given.budget(budget))
        timed = get_device(device).kind == "gpu"
        grader = Grader(
            settings, source, scheme, Allowance(time_limit, memory_limit), timed, wants_estimate(estimate)
        )
        wanted = [(marks_files.JSON, out), (marks_files.CSV, csv)]
        targets = marks_files.claim([(form, path) for form, path in wanted if path], files)
    except (ValueError, TypeError, DeviceError, CompileError) as error:
        raise typer.BadParameter(str(error)) from None

    found: dict[Path, Mark] = {}
    is_class = len(files) > 1
    try:
        with contextlib.closing(grader.marks(files, jobs)) as coming:
            for mark in coming:
                found[mark.file] = mark
                for target in targets:
                    target.write(files, found)
                if not as_json:
                    scored = [f"  {mark}."] * bool(is_class or points or budget)
                    say(
                        "\n".join([*[str(mark.file)] * is_class, str(mark.report), *scored, *[""] * is_class])
                    )
                if is_class and (as_json or not sys.stdout.isatty()):
                    note(f"{len(found)} of {len(files)}: {mark.file}: {mark}")
                elif is_class:
                    note(f"{len(found)} of {len(files)} are marked.\n")
    except KeyboardInterrupt:
        note(f"Interrupted, with {len(found)} of {len(files)} marked.")
        for target in targets if found else ():
            target.write(files, found)
            if target.so_far != target.path and len(found) < len(files):
                note(f"{target.path} is as it was. The marks so far are in {target.so_far}.")

    summary = marks.as_json(files, found)
    if as_json:
        print_json(summary)
    elif is_class:
        say(f"{summary['passed']} of {len(files)} passed.")
    raise typer.Exit(_INTERRUPTED if summary["pending"] else 0 if summary["ok"] else 1)


def _files(path: Path, names: list[str], op: str) -> list[Path]:
    if not path.is_dir():
        return [path]
    problem = {Path(each).resolve() for each in (op, op.rpartition(":")[0])}
    found = [
        each
        for each in folders.submitted(path, note, names)
        if not is_python(each) or each.resolve() not in problem
    ]
    if not found:
        raise typer.BadParameter(f"{path} holds no .cu file and no .py file")
    return found
