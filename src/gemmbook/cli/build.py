"""`gemmbook build`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gemmbook.cli.options import OP_NAMES, Json, split
from gemmbook.cli.output import note, print_json, progress, say
from gemmbook.compiler import cache, nvrtc
from gemmbook.compiler.program import parse_target
from gemmbook.compiler.unit import TranslationUnit
from gemmbook.errors import CompileError
from gemmbook.measure import prebuild
from gemmbook.measure.space import read_space
from gemmbook.plan.launches import in_parallel


def build(
    arch: Annotated[list[str], typer.Option(metavar="SM", help="The GPU to compile for, such as sm_90.")],
    ops: Annotated[list[str] | None, typer.Argument(help=OP_NAMES, show_default="all")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="The folder to fill.", show_default="your cache"),
    ] = None,
    kernel: Annotated[
        list[str] | None,
        typer.Option(
            "--kernel", "-k", metavar="NAME", help="Only these kernels, or auto.", show_default="all"
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="Only these input types.", show_default="all")
    ] = None,
    space: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.toml",
            help="The CUDA Tile candidates to compile for `tune`, in lines such as `BM = [64, 128]`.",
            show_default="the kernel's own space",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compile kernels ahead of time, into a folder that can be moved. Needs no GPU.

    Point `GEMMBOOK_CACHE` at the folder to use it. What the folder already holds is kept, so you can resume
    an interrupted build. A machine that has no CUDA Tile compiler can run and tune the Tile kernels from it.

    Example: `gemmbook build --arch sm_90 --out compiled`
    """
    folder = (out or cache.cache_folder()).absolute()
    targets = list(dict.fromkeys(map(parse_target, split(arch))))
    archs = list(dict.fromkeys(number for number, _ in targets))
    values = None if space is None else read_space(space)
    needed = {one: prebuild.jobs(one, split(ops), split(kernel), split(dtype)) for one in archs}
    spare = {one: prebuild.candidates(one, jobs, values) for one, jobs in needed.items()}
    candidates = [replace(job, suffix=suffix) for one, suffix in targets for job in spare[one]]
    jobs = [replace(job, suffix=suffix) for one, suffix in targets for job in needed[one]] + candidates
    names = [f"sm_{one}{suffix}" for one, suffix in targets]
    folder.mkdir(parents=True, exist_ok=True)
    if not kernel and (reason := nvrtc.why_no_tile_compiler()):
        note(f"CUDA Tile kernels are left out: {reason}. gemmbook's `tile` extra brings their compiler.")

    def compiles(job: TranslationUnit) -> bool:
        try:
            cache.build(job, folder)
        except CompileError:
            if job not in candidates:
                raise
            return False
        return True

    note(f"Building {len(jobs)} programs")
    built = 0
    with progress() as bar:
        task = bar.add_task("Compiling", total=len(jobs))
        for compiled in in_parallel(compiles, jobs):
            built += compiled
            bar.update(task, advance=1, refresh=True)
    if built < len(jobs):
        note(f"{len(jobs) - built} of the tuner's candidates do not compile; `tune` will pass over them.")
    if as_json:
        print_json({"folder": str(folder), "archs": archs, "targets": names, "programs": built})
    else:
        say(f"{built} programs for {', '.join(names)} are in {folder}")
        if out:
            say("To use them, here or on another machine, set GEMMBOOK_CACHE to that folder.")
