"""A trace's counters as text: beside the source lines that earned them, or beside other traces'."""

from collections.abc import Callable, Mapping, Sequence

from gemmbook.emulator.trace import Counters, Trace
from gemmbook.views.accesses import named
from gemmbook.views.code import Listing, preformatted
from gemmbook.views.display import Display, remark, table

_HEADINGS = {
    "global_load_requests": "load requests",
    "global_load_sectors": "sectors loaded",
    "global_store_requests": "store requests",
    "global_store_sectors": "sectors stored",
    "bytes_used": "bytes used",
    "bytes_moved": "bytes moved",
    "efficiency": "bytes used / moved",
    "shared_load_requests": "shared loads",
    "shared_store_requests": "shared stores",
    "shared_wavefronts": "shared wavefronts",
    "bank_conflicts": "bank conflicts",
    "bulk_bytes": "TMA bytes",
    "tensor_memory_columns": "columns of tensor memory",
    "flops": "FLOPs",
    "flops_per_byte": "FLOPs per byte",
    "global_atomics": "atomics",
    "global_atomic_requests": "atomic requests",
    "global_atomic_sectors": "atomic sectors",
    "instructions": "instructions",
    "thread_instructions": "threads' instructions",
    "active_lanes": "active lanes",
    "branches": "branches",
    "divergent_branches": "divergent branches",
}

_USUAL = ("global_load_sectors", "global_store_sectors", "efficiency", "bank_conflicts", "flops_per_byte")

# A column of `traffic`: its heading on two lines, its counter, and whether a source line has a say in it.
_Column = tuple[str, str, str, Callable[[Counters], int]]
_COLUMNS: tuple[_Column, ...] = (
    ("sectors", "loaded", "global_load_sectors", lambda line: line.global_load_sectors),
    ("sectors", "stored", "global_store_sectors", lambda line: line.global_store_sectors),
    ("bytes", "used", "efficiency", lambda line: line.bytes_moved),
    ("atomic", "sectors", "global_atomic_sectors", lambda line: line.global_atomic_sectors),
    ("TMA", "bytes", "bulk_bytes", lambda line: line.bulk_bytes),
    ("bank", "conflicts", "bank_conflicts", lambda line: line.shared_wavefronts),
)
_EXECUTION: tuple[_Column, ...] = (
    ("warps'", "instructions", "instructions", lambda line: line.instructions),
    ("active", "lanes", "active_lanes", lambda line: line.instructions),
    ("", "branches", "branches", lambda line: line.branches),
    ("", "divergent", "divergent_branches", lambda line: line.branches),
)


def counters(traces: Mapping[str, Trace], fields: Sequence[str] = _USUAL) -> Display:
    """Compare traces in a table, one row each. `fields` are attributes of `Trace`."""
    if unknown := [name for name in fields if name not in _HEADINGS]:
        raise ValueError(f"there is no counter {unknown[0]!r}; choose from {', '.join(_HEADINGS)}")
    rows = [[name, *(_shown(trace, field) for field in fields)] for name, trace in named(traces).items()]
    return table(["kernel", *(_HEADINGS[field] for field in fields)], rows)


def traffic(trace: Trace, *, context: int = 1) -> Display:
    """Show each source line that touches memory beside its counters, with `context` lines either side."""
    return _annotated(trace, _COLUMNS, context, "touched global or shared memory")


def execution(trace: Trace, *, context: int = 1) -> Display:
    """Show each source line beside its PTX instructions, their active lanes, and its divergent branches."""
    return _annotated(trace, _EXECUTION, context, "executed an instruction")


def _annotated(trace: Trace, candidates: Sequence[_Column], context: int, did: str) -> Display:
    columns = [column for column in candidates if any(map(column[3], trace.lines.values()))]
    cells = {
        number - 1: [_shown(line, field) if applies(line) else "" for *_, field, applies in columns]
        for number, line in trace.lines.items()
        if any(applies(line) for *_, applies in columns)
    }
    if not cells:
        return remark(f"No line of {trace.kernel} {did}.")
    headings = [[column[0] for column in columns], [column[1] for column in columns]]
    return beside_source(Listing.of(trace.kernel, trace.source), headings, cells, context)


def beside_source(
    listing: Listing, headings: Sequence[Sequence[str]], cells: Mapping[int, Sequence[str]], context: int
) -> Display:
    """Columns of figures to the left of the code. `cells` counts the lines from 0."""
    widths = [max(map(len, column)) for column in zip(*headings, *cells.values(), strict=True)]

    def gutter(values: Sequence[str], number: object) -> str:
        return " ".join(map(str.rjust, values, widths)) + f" |{number:>3} "

    def plain(text: str) -> Display:
        return Display(text.rstrip(), f'<span class="quiet">{text}</span>')

    blank = [""] * len(widths)
    rows = [plain(gutter(heading, "")) for heading in headings]
    shown = [i for i in range(len(listing.lines)) if any(abs(i - index) <= context for index in cells)]
    for index in shown:
        if index != shown[0] and index - 1 not in shown:
            rows.append(plain(gutter(blank, "...")))
        style = "counted" if index in cells else ""
        rows.append(listing.row(index, gutter(cells.get(index, blank), index + 1), style))
    return preformatted(rows)


def _shown(counts: Counters, field: str) -> str:
    return format(
        getattr(counts, field),
        {"efficiency": ".0%", "flops_per_byte": ".2f", "active_lanes": ".1f"}.get(field, ","),
    )
