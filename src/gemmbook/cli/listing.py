"""`gemmbook list`."""

from typing import Annotated, Any

import typer

from gemmbook import ops
from gemmbook.cli.options import OP_NAMES, Json
from gemmbook.cli.output import print_json, print_table, say
from gemmbook.gpus import ARCHITECTURES
from gemmbook.runtime.arrays import SHORT_NAMES


def list_kernels(
    op: Annotated[str | None, typer.Argument(help=OP_NAMES, show_default="all")] = None,
    arch: Annotated[
        str | None, typer.Option(metavar="SM", help="Only the kernels that this GPU can run, such as sm_80.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the kernels, in teaching order."""
    steps = [step for step in ops.kernels(op) if arch is None or step.supports(arch)]
    if as_json:
        print_json([_facts(step) for step in steps])
        return
    print_table(
        ["op", "kernel", "inputs", "GPUs", "idea"],
        ([step.op, step.name, _inputs(step), _gpus(step), step.summary] for step in steps),
    )
    if names := [step.name for step in steps if not step.emulated]:
        say(f"\nThe emulator runs all of these but {' and '.join(names)}, which need a GPU.")


def _inputs(step: ops.Step) -> str:
    if ops.spec_of(step.op).moves_bits:
        return "2, 4, 8 bytes"
    short = {name: abbreviation for abbreviation, name in SHORT_NAMES.items()}
    return " ".join(short.get(dtype.name, dtype.name) for dtype in step.dtypes)


def _gpus(step: ops.Step) -> str:
    if step.needs:
        return " ".join(f"sm_{arch}" for arch in ARCHITECTURES if step.supports(arch))
    return f"sm_{step.oldest_arch}+"


def _facts(step: ops.Step) -> dict[str, Any]:
    return {
        "op": step.op,
        "name": step.name,
        "family": step.family,
        "summary": step.summary,
        "dtypes": [dtype.name for dtype in step.dtypes],
        "gpus": _gpus(step),
        "emulated": step.emulated,
        "parameters": step.parameters,
        "space": dict(step.space),
        "path": str(step.path),
    }
