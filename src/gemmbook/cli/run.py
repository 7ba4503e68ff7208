"""`gemmbook run`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gemmbook.cli.options import split
from gemmbook.cli.output import note
from gemmbook.compiler.unit import parse_defines
from gemmbook.errors import IGNORABLE, KernelFault, ignored_kinds
from gemmbook.gpus import CARDS


class ProgramCommand(TyperCommand):
    """Keeps what follows `--` for the program. It would otherwise be read as more files."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["arguments"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def run(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE... [-- ARGUMENTS]",
            exists=True,
            dir_okay=False,
            help="The program's .cu, .cpp and .c files, or a Python script, and after -- its own arguments.",
        ),
    ],
    include: Annotated[
        list[Path] | None,
        typer.Option(
            "--include", "-I", metavar="DIR", exists=True, file_okay=False, help="Look here for headers."
        ),
    ] = None,
    define: Annotated[
        list[str] | None, typer.Option("--define", "-D", metavar="MACRO=VALUE", help="Define a macro.")
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Print each launch's counters on stderr. Uses the emulator.")
    ] = False,
    estimate: Annotated[
        bool,
        typer.Option(
            "--estimate",
            help="Print each launch's estimated time, which events then show. Uses the emulator.",
        ),
    ] = False,
    gpu: Annotated[
        str | None,
        typer.Option(
            help="h100 or h200, to estimate for; or b200, for the emulator to be one.",
            show_default="h100, or b200 for code that needs one",
        ),
    ] = None,
    gpu_count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Give the program N GPUs. Uses the emulator.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(help="gpu or emulator.", show_default="a GPU if present")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND", help=f"Let a kind of fault pass on the emulator: {', '.join(IGNORABLE)}."
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="For all kernels and cuBLAS calls on the emulator; 0 is none.",
            show_default="60",
        ),
    ] = None,
) -> None:
    """Run a CUDA program or a Python script, with or without a GPU. Its host code has your permissions."""
    # Imported here, since the other commands do without it.
    from gemmbook.programs import ProgramError, run_program, timing_loops

    if device not in (None, "gpu", "emulator"):
        raise typer.BadParameter(f"give gpu or emulator; got {device!r}", param_hint="--device")
    if gpu not in (None, *CARDS):
        raise typer.BadParameter(f"give {' or '.join(CARDS)}; got {gpu!r}", param_hint="--gpu")
    try:
        kinds = ignored_kinds(split(ignore))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--ignore") from None
    if any(path.suffix.lower() == ".py" for path in paths):
        from gemmbook.scripts.running import run_script

        if len(paths) > 1:
            raise typer.BadParameter("give one script, and put its own arguments after --")
        if include or define or gpu_count not in (None, 1):
            raise typer.BadParameter("-I, -D and --gpu-count are for CUDA programs, and not for a script")
        options: dict[str, Any] = {
            "trace": trace,
            "estimate": estimate,
            "ignore": kinds,
            "time_limit": time_limit,
        }
        raise typer.Exit(run_script(paths[0], context.meta["arguments"], device=device, gpu=gpu, **options))
    try:
        status = run_program(
            paths,
            context.meta["arguments"],
            include=include or (),
            defines=parse_defines(define or ()),
            device=device,
            on_trace=(lambda launch: note(str(launch))) if trace else None,
            estimate_for=(gpu or "h100") if estimate else None,
            gpu=gpu,
            gpu_count=gpu_count,
            ignore=kinds,
            time_limit=timing_loops.DEFAULT_SECONDS if time_limit is None else time_limit,
            say=note,
        )
    except ProgramError as error:
        note(f"Error: {error}")
        status = error.status
    except KernelFault as fault:
        way_on = f"\nTo run on past it, as a GPU would, add --ignore {fault.kind}."
        note(f"Error: {fault}{way_on if fault.kind in IGNORABLE else ''}")
        status = 1
    raise typer.Exit(status)
