"""The `gemmbook` command. Each subcommand is a file of this package."""

import sys
from collections.abc import Sequence

import typer

from gemmbook.cli import (
    bench,
    build,
    check,
    doctor,
    generate,
    listing,
    problems,
    profile,
    qualify,
    results,
    run,
    tune,
)
from gemmbook.cli.output import note
from gemmbook.errors import GemmbookError

app = typer.Typer(
    help="Run and check your own GPU kernels, with or without a GPU, and time and tune the book's.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("doctor")(doctor.doctor)
app.command("list")(listing.list_kernels)
app.command("build")(build.build)
app.command("bench")(bench.bench)
app.command("results")(results.show_results)
app.command("stale")(results.show_stale)
app.command("tune")(tune.tune)
app.command("qualify")(qualify.qualify)
app.command("profile")(profile.profile)
app.command("run", cls=run.ProgramCommand)(run.run)
app.command("check")(check.check)
app.command("problems")(problems.problems)
app.command("generate")(generate.generate)


def main(args: Sequence[str] | None = None) -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every encoding has ✓ or ×
    try:
        app(args, prog_name="gemmbook")
    # The library refuses input with ValueError and TypeError; CuPy reports with RuntimeError and MemoryError.
    except (GemmbookError, ValueError, TypeError, OSError, ImportError, RuntimeError, MemoryError) as error:
        note(f"Error: {error}")
        raise SystemExit(1) from None
