"""Points by level, and a class's marks as JSON and CSV."""

import csv
import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gemmbook.checker.report import Report
from gemmbook.ops.diagnosis import UNKNOWN

FORMAT = 1
LEVELS = ("right", "any_shape", "traffic")
TIME = "microseconds"  # as estimated
COUNTERS = (
    "sectors",
    "global_load_sectors",
    "global_store_sectors",
    "bank_conflicts",
    "global_atomics",
    TIME,
)
COLUMNS = ["file", "points", "out_of", *LEVELS, "sectors", "failure", "shape", "line", "cause"]


class Overrun(NamedTuple):
    """A counter that is over its budget."""

    counter: str
    counted: int
    budget: int


@dataclass(frozen=True)
class Scheme:
    """The points for each of `LEVELS`. The last needs a `budget`: the most for some counters."""

    points: Sequence[float] = (1, 1, 1)
    budget: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self.levels) <= len(self.points) <= 3 or not all(0 <= p < math.inf for p in self.points):
            raise ValueError(f"give points of 0 or more for each of {', '.join(self.levels)}, as in 5,3,2")
        if self.budget.keys() - set(COUNTERS) or min(self.budget.values(), default=0) < 0:
            raise ValueError(f"a budget is a number of 0 or more for one of {', '.join(COUNTERS)}")

    @property
    def levels(self) -> Sequence[str]:
        return LEVELS if self.budget else LEVELS[:2]

    def mark(self, file: Path, report: Report, on_whole_tiles: bool) -> "Mark":
        traffic = report.traffic if report.ok else None
        counted = {name: getattr(traffic.own, name) for name in self.budget if traffic and name != TIME}
        if TIME in self.budget and report.estimates:
            counted[TIME] = math.ceil(report.estimates.own.microseconds)
        over = [Overrun(name, n, self.budget[name]) for name, n in counted.items() if n > self.budget[name]]
        on_whole_tiles &= not (report.failure and report.failure.kind == "host")
        within = report.ok and len(counted) == len(self.budget) and not over
        reached = dict(zip(self.levels, [on_whole_tiles or report.ok, report.ok, within], strict=False))
        points = dict(zip(self.levels, self.points, strict=False))
        earned = sum(points[level] for level in points if reached[level])
        unestimated = report.not_estimated if TIME in self.budget else None
        return Mark(
            file, report, reached, round(earned, 6), round(sum(points.values()), 6), over, unestimated
        )


@dataclass(frozen=True)
class Mark:
    file: Path
    report: Report
    levels: dict[str, bool]
    points: float
    out_of: float
    over_budget: Sequence[Overrun] = ()
    unestimated: str | None = None  # why, if the budget needs an estimate

    @property
    def why_over(self) -> str:
        """Why a kernel that passed has missed the traffic level, if it has."""
        sentences = []
        for found, is_time in (self.report.traffic, False), (self.report.estimates, True):
            over = [each for each in self.over_budget if (each.counter == TIME) == is_time]
            if found and over:
                counts = (f"{name} is {n:,}, and the budget is {most:,}" for name, n, most in over)
                sentences.append(
                    f"Over budget at size {'×'.join(map(str, found.shape))}: {'; '.join(counts)}"
                )
        if self.unestimated:
            sentences.append(f"It has no estimate to meet the budget with, because {self.unestimated}")
        return ". ".join(sentences)

    def __str__(self) -> str:
        reached = ", ".join(level.replace("_", " ") for level, has in self.levels.items() if has)
        score = f"{self.points:g} of {self.out_of:g} points{f' ({reached})' if reached else ''}"
        return f"{score}. {self.why_over}" if self.why_over else score


def as_json(files: Sequence[Path], marks: Mapping[Path, Mark]) -> dict[str, Any]:
    """In the order of `files`. Those with no mark yet are `pending`."""
    done = [marks[file] for file in files if file in marks]
    passed = sum(mark.report.ok for mark in done)
    listed = [
        {
            "file": str(m.file),
            **m.report.as_dict(),
            "levels": m.levels,
            "points": m.points,
            "out_of": m.out_of,
            "over_budget": [each._asdict() for each in m.over_budget],
        }
        for m in done
    ]
    pending = [str(file) for file in files if file not in marks]
    return {
        "format": FORMAT,
        "ok": passed == len(files),
        "passed": passed,
        "files": listed,
        "pending": pending,
    }


def as_csv(files: Sequence[Path], marks: Mapping[Path, Mark]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    for mark in (marks[file] for file in files if file in marks):
        failure, traffic, name = mark.report.failure, mark.report.traffic, str(mark.file)
        if not mark.file.is_absolute() and not (name[0].isalpha() and mark.file.suffix):
            name = os.path.join(os.curdir, name)  # the same file, but neither a formula nor a number
        levels = [int(mark.levels[level]) if level in mark.levels else "" for level in LEVELS]
        row = [name, mark.points, mark.out_of, *levels, traffic.own.sectors if traffic else ""]
        if failure:
            has_mistake = failure.mistake not in (None, UNKNOWN)
            cause = f"{failure.message} Likely mistake: {failure.mistake}" if has_mistake else failure.message
            cause = " ".join(cause.split())[:500]
            shape = "×".join(map(str, failure.shape or ()))
            row += [failure.kind, shape, failure.line or "", cause if cause[:1].isalpha() else f"'{cause}"]
        else:
            row += ["", "", "", mark.why_over]
        writer.writerow(row)
    return text.getvalue()
