"""`gemmbook results` and `gemmbook stale`."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from gemmbook.cli import runs
from gemmbook.cli.options import Json, split
from gemmbook.cli.output import note, print_json, progress, say
from gemmbook.measure import results, stale
from gemmbook.plan import launch_record
from gemmbook.store import data_folder


def show_results(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Files that bench saved.", show_default="the book's own runs")
    ] = None,
    saved: Annotated[bool, typer.Option("--saved", help="Show every run in your data folder.")] = False,
    kernel: Annotated[
        list[str] | None, typer.Option("--kernel", "-k", metavar="NAME", help="Only these kernels.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show recorded benchmarks: the book's, or your own. Needs no GPU.

    A damaged file is reported and skipped, and the exit code is then 1.
    """
    paths = [*(files or ()), *(results.saved_paths() if saved else ())]
    names = split(kernel)

    def wanted(row: results.Row) -> bool:
        return not names or row.kernel in names

    found, unreadable = [] if files or saved else results.recorded(wanted), 0
    for path in paths:
        try:
            found.append(results.load(path, wanted))
        except (OSError, ValueError) as error:
            note(f"Error: {error}")
            unreadable += 1
    found = [run for run in found if run.rows]
    if unreadable and not found:
        raise typer.Exit(1)
    if not found:
        note(f"There are no results for {', '.join(names)}." if names else "There are no results yet.")
    if as_json:
        print_json([runs.as_data(run) for run in found])
    else:
        for run in found:
            runs.print_heading(run)
            for _, rows in groupby(run.rows, lambda row: row.case):
                runs.print_case(list(rows))
            say()
    raise typer.Exit(1 if unreadable else 0)


def show_stale(
    saved: Annotated[
        bool, typer.Option("--saved", help="Check your own runs and tunings, not the book's.")
    ] = False,
    update: Annotated[
        bool,
        typer.Option("--update", help="Store the sources of fresh measurements, to speed up later checks."),
    ] = False,
    as_json: Json = False,
) -> None:
    """List the measurements whose kernels would run differently today. Needs no GPU.

    The exit code is 1 if there are any. Each kernel whose source has been edited is compiled twice.
    """
    if saved:
        found, code = (
            [*stale.entries(data_folder() / "results", data_folder() / "tunings")],
            launch_record.own_folder(),
        )
    else:
        found, code = [*stale.entries(results.BOOK_RESULTS)], results.BOOK_RESULTS / "code"
    changed = []
    with progress() as bar:
        for entry, fresh in bar.track(
            stale.checked(found, code if update else None), len(found), description="Checking"
        ):
            if not fresh:
                changed.append({"path": str(entry.path), "what": entry.what})
    if update and not saved:
        stale.prune_book()
    if as_json:
        print_json({"checked": len(found), "stale": changed})
    else:
        for each in changed:
            say(f"{each['what']}, in {Path(each['path']).name}")
        say(f"{len(changed)} of {len(found)} measurements are stale.")
    raise typer.Exit(1 if changed else 0)
