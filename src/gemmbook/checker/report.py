"""What the checker found: as fields, as text, as HTML and as JSON."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Literal

from gemmbook.checker.card import Card, Part, Varying, Verbatim
from gemmbook.checker.picture import ErrorMap
from gemmbook.checker.submission import Submission, named, times
from gemmbook.errors import FaultKind
from gemmbook.ops.spec import Sizes

Kind = (
    FaultKind
    | Literal["wrong", "input-changed", "host", "unjudged"]
    | Literal["unreadable", "compile", "signature", "launch", "crash"]
)


@dataclass(frozen=True)
class Failure:
    """`shape` is the smallest found to fail. `line` counts from 1 in the kernel's source."""

    kind: Kind
    message: str
    shape: Sizes | None = None
    line: int | None = None
    mistake: str | None = None
    picture: ErrorMap | None = None


@dataclass(frozen=True)
class Counts:
    """`sectors` are all that global memory moved: for loads, stores, atomics and TMA.

    `global_atomics` counts each thread's.
    """

    kernel: str
    global_load_sectors: int
    global_store_sectors: int
    bank_conflicts: int
    efficiency: float
    flops_per_byte: float
    sectors: int
    global_atomics: int = 0


@dataclass(frozen=True)
class Traffic:
    shape: Sizes
    own: Counts
    book: list[Counts]


@dataclass(frozen=True)
class Estimated:
    kernel: str
    microseconds: float
    limit: str
    registers: int
    spill_bytes: int
    occupancy: float


@dataclass(frozen=True)
class Estimates:
    """A model's times for an H100. The `advice`, costliest `line` and `remarks` are about `own`."""

    shape: Sizes
    own: Estimated
    book: list[Estimated]
    advice: str
    line: int | None
    remarks: list[str]


@dataclass(frozen=True)
class Speed:
    gpu: str
    shape: Sizes
    ms: float
    spread: float
    rate: float
    unit: str
    baseline: str
    baseline_ms: float


@dataclass(repr=False)
class Report:
    """The checker's verdict on one kernel: true if it passed.

    `shapes` are those that passed. `grid` is the formula that the checker chose, if it had to.
    `parameters` has what each was given, and `notes` what a verdict rests on that the caller may not expect.
    """

    kernel: str
    op: str
    failure: Failure | None
    dtypes: list[str] = field(default_factory=list)
    block: Sizes = ()
    grid: str = ""
    multiple_of: Sizes = ()
    shapes: list[Sizes] = field(default_factory=list)
    traffic: Traffic | None = None
    speed: Speed | None = None
    not_timed: str | None = None
    axes: tuple[str, ...] = ()
    parameters: dict[str, str | float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The kernel that passed, which stays in this process, and the size to estimate it at, if one was chosen.
    submission: Submission | None = field(default=None, compare=False)
    estimate_at: Sizes | None = field(default=None, compare=False)
    # The estimates, or why there are none. True stands for ones that will be made when they are first needed.
    estimated: Estimates | str | bool = field(default=False, compare=False)

    @property
    def estimates(self) -> Estimates | None:
        """For a kernel that passed, a model's times on an H100. They take a second or two, the first time."""
        found = self.estimate()
        return found if isinstance(found, Estimates) else None

    @property
    def not_estimated(self) -> str | None:
        """Why there are no `estimates`, if they were wanted."""
        found = self.estimate()
        return found if isinstance(found, str) else None

    def estimate(self) -> Estimates | str | bool:
        if self.estimated is True and self.submission:
            from gemmbook.checker.estimates import estimates  # whose model is slow to import

            self.estimated = estimates(self.submission, self.estimate_at, self.shapes)
        return self.estimated

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "estimated": self.estimate(), "submission": None}

    @property
    def ok(self) -> bool:
        """Whether the kernel passed. If not, `failure` says why."""
        return self.failure is None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return repr(self.card())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        self.card()._repr_pretty_(printer, cycle)

    def _repr_html_(self) -> str:
        return self.card()._repr_html_()

    def as_dict(self) -> dict[str, Any]:
        """The report as plain data, ready for JSON."""
        fields = dataclasses.asdict(dataclasses.replace(self, submission=None))
        del fields["submission"], fields["estimate_at"], fields["estimated"]
        estimates = self.estimates and dataclasses.asdict(self.estimates)
        return {"ok": self.ok, **fields, "estimates": estimates, "not_estimated": self.not_estimated}

    def card(self) -> Card:
        return self._failed(self.failure) if self.failure else self._passed()

    def _failed(self, failure: Failure) -> Card:
        verb = "could not be judged" if failure.kind == "unjudged" else "fails"
        where = f" on {named(self.axes, failure.shape)}" if failure.shape else ""
        parts: list[Part] = [failure.message if failure.kind == "wrong" else Verbatim(failure.message)]
        if failure.picture:
            parts.append(failure.picture)
        if failure.mistake:
            parts.append(f"Likely mistake: {failure.mistake}")
        return Card(f"✗ {self.kernel} {verb}{where} ({failure.kind})", "bad", [*parts, *self._launched()])

    def _passed(self) -> Card:
        kinds = list(dict.fromkeys(self.dtypes))
        converts = kinds[-1:] == self.dtypes[-1:]  # otherwise the last is that of an input, such as indices
        types = (" → " if converts else " and ").join(kinds)
        only = f", in multiples of {times(self.multiple_of)}" if max(self.multiple_of) > 1 else ""
        span = f"from {times(self.shapes[0])} to {times(max(self.shapes, key=math.prod))}{only}"
        parts: list[Part] = [
            f"A right {self.op} in {types}, with no fault, on {len(self.shapes)} shapes {span}."
        ]
        parts += self._launched()
        if self.traffic:
            beside = ", beside the book's steps" if self.traffic.book else ""
            parts.append(f"Its traffic at size {times(self.traffic.shape)}{beside}:")
            parts.append(_table(self.traffic, flops=bool(self.traffic.own.flops_per_byte)))
            if atomics := self.traffic.own.global_atomics:
                parts.append(
                    f"It also makes {atomics:,} global atomics, and so moves "
                    f"{self.traffic.own.sectors:,} sectors in all."
                )
        if self.estimates:
            parts.append(Varying(_estimated(self.estimates)))
        elif self.not_estimated:
            parts.append(Varying([f"Its time is not estimated, because {self.not_estimated}."]))
        if speed := self.speed:
            parts.append(
                f"On the {speed.gpu}, size {times(speed.shape)} takes {speed.ms:.3g} ms "
                f"(spread {speed.spread:.0%}): {speed.rate:,.1f} {speed.unit}, "
                f"{speed.baseline_ms / speed.ms:.2f}× the speed of {speed.baseline}."
            )
        elif self.not_timed:
            parts.append(f"Not timed, because {self.not_timed}.")
        return Card(f"✓ {self.kernel} passes", "good", parts)

    def _launched(self) -> list[str]:
        launched = f"Launched with blocks of {times(self.block)}, in a grid of {self.grid}."
        return [*[launched] * bool(self.grid), *self.notes]


def _table(traffic: Traffic, *, flops: bool) -> Verbatim:
    rows = [["", "sectors loaded", "sectors stored", "bytes used", "bank conflicts", "FLOPs per byte"]]
    for name, counts in [("yours", traffic.own), *((counts.kernel, counts) for counts in traffic.book)]:
        sectors = f"{counts.global_load_sectors:,}", f"{counts.global_store_sectors:,}"
        rest = f"{counts.efficiency:.0%}", f"{counts.bank_conflicts:,}", f"{counts.flops_per_byte:.2f}"
        rows.append([name, *sectors, *rest])
    return _aligned([row if flops else row[:-1] for row in rows])


def _estimated(found: Estimates) -> list[Part]:
    rows = [["", "estimated µs", "limit", "registers", "bytes spilled", "occupancy"]]
    for name, each in [("yours", found.own), *((each.kernel, each) for each in found.book)]:
        held = str(each.registers), f"{each.spill_bytes:,}", f"{each.occupancy:.0%}"
        rows.append([name, f"{each.microseconds:,.1f}", each.limit, *held])
    costliest = f", and line {found.line} costs most" if found.line else ""
    return [
        f"A model's estimate, not a measurement, for size {times(found.shape)} on an H100:",
        _aligned(rows),
        f"Yours is limited by {found.own.limit}{costliest}. {found.advice}",
        *(f"Take care: {remark}" for remark in found.remarks),
    ]


def _aligned(rows: list[list[str]]) -> Verbatim:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return Verbatim("\n".join(lines), table=True)
