"""`gemmbook bench`."""

from dataclasses import replace
from typing import Annotated

import typer

from gemmbook import measure
from gemmbook.cli import bandwidth, runs
from gemmbook.cli.options import OP_NAMES, Dtype, Json, OutDtype, split
from gemmbook.cli.output import note, print_json, progress
from gemmbook.errors import GemmbookError
from gemmbook.measure import Run, results
from gemmbook.measure.benchmark import ITERS, WARMUP, check_names
from gemmbook.measure.case import Case
from gemmbook.ops import spec_of

SWEEP = [str(2**power) for power in range(5, 13)]


def bench(
    ops: Annotated[
        list[str] | None,
        typer.Argument(help=f"{OP_NAMES} Or bandwidth.", show_default="matmul"),
    ] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(
            "--kernel",
            "-k",
            metavar="NAME",
            help="auto, a name from `gemmbook list`, or one with parameters: 'tiled(TILE=16)'.",
            show_default="all that can run",
        ),
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(
            "--size",
            "-s",
            metavar="SIZE",
            help="One number for every axis, or the op's sizes, such as MxNxK. For bandwidth, bytes.",
            show_default="32, 64, ... 4096",
        ),
    ] = None,
    dtype: Dtype = None,
    out_dtype: OutDtype = None,
    warmup: Annotated[int, typer.Option(min=0, metavar="N", help="Rounds to run before timing.")] = WARMUP,
    iters: Annotated[int, typer.Option("--iters", "-i", min=1, metavar="N", help="Rounds to time.")] = ITERS,
    skip_warmup: Annotated[bool, typer.Option("--skip-warmup", help="The same as --warmup 0.")] = False,
    validate: Annotated[bool, typer.Option(help="Check each result against float64 before timing.")] = True,
    record: Annotated[
        bool, typer.Option("--record", help="Also put the run in the book's results/.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Time kernels beside a baseline, such as cuBLAS. Needs a GPU.

    Repeat --kernel and --size, or join their values with commas. The run is saved after each shape.
    A kernel whose result is wrong gets no speed, and the exit code is then 1.

    `gemmbook bench bandwidth -s 64KiB,1GiB` times copies between host and device, in each direction.

    Example: `gemmbook bench matmul -k mma,auto -s 1024,4096x11008x4096 --dtype fp16`
    """
    if record and not validate:
        raise ValueError("the book records only validated runs; leave out --record or --no-validate")
    kernels, warmup = split(kernel), 0 if skip_warmup else warmup
    if "bandwidth" in split(ops):
        if split(ops) != ["bandwidth"] or kernels or out_dtype or dtype not in (None, "float32"):
            raise ValueError("bandwidth copies plain bytes, so it takes no other op, no kernel and no type")
        bandwidth.bench(split(size), warmup, iters, validate=validate, record=record, as_json=as_json)
        return
    shapes = [(op, shape) for op in split(ops) or ["matmul"] for shape in split(size) or SWEEP]
    typed = (Case.of(op, shape, dtype or spec_of(op).dtypes[0], out_dtype) for op, shape in shapes)
    cases = list(dict.fromkeys(typed))
    for case in cases:
        check_names(case, kernels)

    run: Run | None = None
    for done, case in enumerate(cases):
        with progress() as bar:
            bar.add_task(str(case), total=len(cases), completed=done)
            part = measure.bench(
                case.op,
                kernels,
                [case.shape],
                case.dtype,
                out_dtype,
                warmup=warmup,
                iters=iters,
                validate=validate,
            )
        if run is None:
            run, path = replace(part, rows=[]), results.new_path(part)
            note(f"Saving to {path}")
            if not as_json:
                runs.print_heading(run)
        run.rows += part.rows
        results.save(run, path)
        if not as_json:
            runs.print_case(part.rows)

    assert run is not None
    if as_json:
        print_json({**runs.as_data(run), "path": str(path)})
    if wrong := [f"{row.kernel} on {row.case}" for row in run.rows if row.ms is None]:
        raise GemmbookError(f"wrong results from {'; '.join(wrong)}." + " Nothing was recorded." * record)
    if record:
        note(f"Recorded in {results.record(run, results.BOOK_RESULTS)}")
