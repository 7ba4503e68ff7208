"""`gemmbook tune`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from gemmbook import measure, ops
from gemmbook.cli.options import OP_NAMES, Json, OutDtype
from gemmbook.cli.output import note, print_json, print_table, progress, say
from gemmbook.measure import results, searches
from gemmbook.measure.searches import Search
from gemmbook.measure.space import read_space
from gemmbook.measure.tuner import HEATS

_LEADERS = 10


def tune(
    op: Annotated[str, typer.Argument(help=OP_NAMES)],
    kernel: Annotated[str, typer.Argument(help="A name from `gemmbook list`.")],
    size: Annotated[
        str,
        typer.Option(
            "--size",
            "-s",
            metavar="SIZE",
            help="One number for every axis, or the op's sizes, such as MxNxK.",
        ),
    ] = "4096",
    dtype: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE",
            help="float32, float16 or bfloat16.",
            show_default="the first that the kernel takes",
        ),
    ] = None,
    out_dtype: OutDtype = None,
    space: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.toml",
            help="The values to try, in lines such as `BM = [64, 128]`.",
            show_default="the kernel's own space",
        ),
    ] = None,
    heats: Annotated[
        int, typer.Option(min=1, metavar="N", help="Rounds of the first pass, which times every candidate.")
    ] = HEATS,
    record: Annotated[
        bool, typer.Option("--record", help="Also put the whole search in the book's results/.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Search a kernel's tile sizes on the GPU, and save the winner for "auto".

    Combinations that do not fit on the GPU, or that give a wrong result, are left out.

    Example: `gemmbook tune matmul double_buffered --size 4096`
    """
    if kernel == "auto":
        raise ValueError('name the kernel to tune, such as double_buffered; "auto" then uses its winner')
    with progress() as bar:
        task = bar.add_task("Compiling", total=None)
        search = measure.tune(
            op,
            kernel,
            size,
            dtype or ops.step(op, kernel).dtypes[0],
            out_dtype,
            space=None if space is None else read_space(space),
            heats=heats,
            progress=lambda stage, done, total: bar.update(
                task, description=stage, completed=done, total=total, refresh=True
            ),
        )
    if record:
        note(f"Recorded in {searches.record(search, results.BOOK_RESULTS)}")
    if not as_json:
        _report(search)
        return
    print_json(
        {
            **asdict(search.tuning),
            "ms": search.ms,
            "baseline": search.baseline,
            "share": search.share,
            "path": str(search.path),
            "trials": [asdict(trial) for trial in search.trials],
        }
    )


def _report(search: Search) -> None:
    timed = sorted((trial for trial in search.trials if trial.ms), key=lambda trial: trial.ms or 0)
    say(f"{search.case}: timed {len(timed)} of {len(search.trials)} candidates. The fastest in the heats:")
    headers = [*timed[0].parameters, "ms"]
    rows = ([*map(str, trial.parameters.values()), f"{trial.ms:.4f}"] for trial in timed[:_LEADERS])
    print_table(headers, rows, numbers=headers)
    if problems := Counter(trial.problem for trial in search.trials if trial.problem):
        say()
        rows = ([str(count), problem] for problem, count in problems.most_common())
        print_table(["left out", "why"], rows, numbers=["left out"])
    say(f"\nWinner: {search.winner.label}")
    say(f'{search.ms:.4f} ms: {search.share:.1%} of {search.baseline}, {search.speedup:.3f}× untuned "auto"')
    say(f"Saved to {search.path}")
    if search.speedup > 1:
        say('"auto" now uses it for shapes like this one, unless another saved winner gains more.')
    else:
        say('It is no faster than the usual choice, so "auto" will not use it.')
