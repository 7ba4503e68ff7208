"""Measurements, and the JSON files that keep them."""

import itertools
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from gemmbook.errors import GemmbookError
from gemmbook.gpus import H100
from gemmbook.measure.case import Case
from gemmbook.ops.steps import Step
from gemmbook.plan import edits, freshness, launch_record
from gemmbook.plan.launches import Plan, in_parallel
from gemmbook.runtime.device import Device
from gemmbook.runtime.emulated import Emulator
from gemmbook.store import RecordFormat, data_folder, slug

BOOK_RESULTS = (Path(__file__).parents[1] / "_results").resolve()
UNTUNED = "untuned"  # the name of no GPU


@dataclass(frozen=True)
class Row:
    """One kernel on one case, beside its baseline. `ms` is None if the kernel's result was wrong."""

    op: str
    kernel: str
    shape: tuple[int, ...]
    dtype: str
    out_dtype: str
    ms: float | None
    spread: float | None
    validated: bool
    baseline: str
    baseline_ms: float
    baseline_spread: float
    code_hash: str
    stale: bool = field(default=False, compare=False)  # the code has changed since; worked out on loading

    @property
    def case(self) -> Case:
        return Case.of(self.op, self.shape, self.dtype, self.out_dtype)

    @property
    def gflops(self) -> float | None:
        return self.case.flops / self.ms / 1e6 if self.ms else None

    @property
    def gbps(self) -> float | None:
        return self.case.nbytes / self.ms / 1e6 if self.ms else None

    @property
    def share(self) -> float | None:
        """Speed as a multiple of the baseline's."""
        return self.baseline_ms / self.ms if self.ms else None


@dataclass
class Run:
    """The measurements of one benchmark run, on one GPU."""

    gpu: str
    arch: int
    multiprocessors: int
    date: str
    versions: dict[str, str]
    warmup: int
    iters: int
    rows: list[Row] = field(default_factory=list)

    def as_dict(self) -> dict[str, object]:
        fields = asdict(self)
        for row in fields["rows"]:
            del row["stale"]
        return FORMAT.stamped(fields)


def _parse(fields: dict[str, Any]) -> Run:
    run = Run(**{**fields, "rows": [_checked(Row(**stored)) for stored in fields["rows"]]})
    if not isinstance(run.versions, dict):
        raise ValueError("versions is not a table of names")
    if not (isinstance(run.gpu, str) and type(run.arch) is type(run.multiprocessors) is int):
        raise ValueError("gpu must be a name, and arch and multiprocessors whole numbers")
    return run


FORMAT = RecordFormat("result file", 1, _parse)


def save(run: Run, path: Path) -> None:
    FORMAT.write(path, run.as_dict())
    launch_record.keep_own(row.code_hash for row in run.rows)


def load(path: Path, only: Callable[[Row], bool] = lambda row: True) -> Run:
    """Read a saved run. `only` chooses the rows to keep, which saves checking the others for staleness."""
    run = FORMAT.read(path)
    edits.look()
    rows = in_parallel(lambda row: replace(row, stale=fresh_plan(run, row) is None), filter(only, run.rows))
    return replace(run, rows=list(rows))


def recorded(only: Callable[[Row], bool] = lambda row: True) -> list[Run]:
    """The book's own measurements, with the rows that `only` accepts."""
    return [load(path, only) for path in sorted(BOOK_RESULTS.glob("*/*.json"))]


def new_path(run: Run) -> Path:
    """A file of its own in the user's data folder, so that no run ever replaces another."""
    return data_folder() / "results" / slug(run.gpu) / f"{run.date}-{uuid.uuid4().hex[:8]}.json"


def saved_paths() -> list[Path]:
    """The user's own runs, oldest first."""
    return sorted((data_folder() / "results").glob("*/*.json"), key=lambda path: path.lstat().st_mtime)


def record(run: Run, folder: Path = BOOK_RESULTS) -> Path:
    """Put a run into the book's results, in place of any earlier figures for the same kernels and cases."""
    if not run.rows:
        raise ValueError("the run has no rows to record")
    for row in run.rows:
        if (plan := fresh_plan(run, row)) and plan.device.name != UNTUNED:
            raise ValueError(
                f'"auto" used one of your tunings on {row.case}, which readers of the book will not have. '
                "To record it, set GEMMBOOK_DATA to an empty folder and measure again."
            )
    launch_record.keep((row.code_hash for row in run.rows), folder / "code")
    folder = folder / slug(run.gpu)
    fresh = {(row.kernel, row.case) for row in run.rows}
    earlier = {path: FORMAT.read(path) for path in folder.glob("*.json")}
    first = run.rows[0]
    stem = "-".join([first.op, first.dtype, first.out_dtype, "x".join(map(str, first.shape))])
    for old in earlier.values():
        old.rows = [row for row in old.rows if (row.kernel, row.case) not in fresh]
    names = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.json" for n in itertools.count(1))
    target = next(path for path in names if path not in earlier or not earlier[path].rows)
    FORMAT.write(target, run.as_dict())
    for path, old in earlier.items():
        if old.rows:
            FORMAT.write(path, old.as_dict())
        elif path != target:
            path.unlink()
    return target


def _checked(row: Row) -> Row:
    times = [row.baseline_ms, *([] if row.ms is None else [row.ms])]
    if not all(isinstance(ms, int | float) and ms > 0 for ms in times):
        raise ValueError(f"ms and baseline_ms must be positive numbers; got {times}")
    spreads = [row.baseline_spread, *([] if row.ms is None else [row.spread])]
    if not all(isinstance(spread, int | float) for spread in spreads):
        raise ValueError(f"spread and baseline_spread must be numbers; got {spreads}")
    if not all(isinstance(text, str) for text in (row.kernel, row.baseline, row.code_hash)):
        raise ValueError("kernel, baseline and code_hash must be text")
    return replace(row, shape=row.case.shape)


def fresh_plan(run: Run, row: Row) -> Plan | None:
    """Today's plan for the row's call, with or without the user's tunings, if it launches what was timed."""
    for name in [UNTUNED, run.gpu] if row.kernel == "auto" else [UNTUNED]:
        if plan := matching_plan(
            row.code_hash, row.case, row.kernel, stand_in(run.arch, run.multiprocessors, name)
        ):
            return plan
    return None


def matching_plan(code_hash: str, case: Case, kernel: str | Step, device: Device) -> Plan | None:
    try:
        plan = case.plan(kernel, device)
    except (GemmbookError, TypeError, ValueError):  # the kernel has gone, or no longer takes the case
        return None
    return plan if freshness.plan_is_fresh(code_hash, plan) else None


@cache
def stand_in(arch: int, multiprocessors: int, name: str = UNTUNED) -> Device:
    """A device that is given the same plans as such a GPU, with the tunings of the GPU called `name`."""
    return Emulator(arch, multiprocessors, name)


def measured_on(code_hash: str) -> Device:
    """A stand-in for the GPU of a tuning or an experiment, whose own file has only the GPU's name."""
    gpu = next(launch_record.kept(code_hash), H100)
    return stand_in(gpu.arch, gpu.multiprocessors)
