"""Marking files. Whatever is wrong with one comes back as its report, so that a class is graded whole."""

import contextlib
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from gemmbook.checker.api import assess
from gemmbook.checker.files import Source
from gemmbook.checker.full_size import full_size
from gemmbook.checker.judge import failure_at, is_right_on_whole_tiles
from gemmbook.checker.launch_search import launched
from gemmbook.checker.marks import TIME, Mark, Scheme
from gemmbook.checker.python_calls import Raised
from gemmbook.checker.python_files import import_libraries, is_python
from gemmbook.checker.report import Failure, Kind, Report
from gemmbook.checker.settings import Settings
from gemmbook.checker.submission import Submission
from gemmbook.checker.workers import Allowance, each_within
from gemmbook.errors import CompileError, DeviceError, KernelFault, UnsupportedInstruction, WorkLimitError
from gemmbook.ops import Problem

_UNFINISHED = "the work on the file was cut short"
_QUICK_TO_EMULATE = 200  # estimated microseconds, which take the emulator some seconds


class Standing(NamedTuple):
    """What is known of a file so far. `reading` is the place, among its submissions, of the one reported."""

    on_whole_tiles: bool = False
    report: Report | None = None
    reading: int = 0


@dataclass(frozen=True)
class Grader:
    settings: Settings
    source: Source = field(default_factory=Source)
    scheme: Scheme = field(default_factory=Scheme)
    allowance: Allowance = field(default_factory=Allowance)
    timed: bool = False
    estimate: bool = False

    def marks(self, files: Sequence[Path], jobs: int | None = None) -> Generator[Mark, None, None]:
        """In the order in which they finish."""
        import_libraries([file for file in files if is_python(file)])
        ended = each_within(self.allowance, self.standings, files, jobs or self.allowance.jobs())
        with contextlib.closing(ended):
            for file, last, stopped, crashed in ended:
                on_whole_tiles, report, reading = last or Standing()
                if report is None:
                    report = self._refused(file, "crash" if crashed else "unjudged", str(stopped))
                elif report.estimated == _UNFINISHED:
                    report.estimated = f"{_UNFINISHED}. {str(stopped).rstrip('.')}"
                if report.ok and self.timed and is_python(file):  # which must not run in this process
                    report.not_timed = "it is written in Python"
                elif report.ok and self.timed:
                    self._time(file, report, reading)
                yield self.scheme.mark(file, report, on_whole_tiles)

    def standings(self, file: Path) -> Iterator[Standing]:
        """Each is fuller than the last, so that a file which runs out of time keeps what it has earned."""
        try:
            submissions = self.source.submissions(file, self.settings)
        except OSError as error:
            yield Standing(report=self._refused(file, "unreadable", str(error)))
        except (KernelFault, UnsupportedInstruction, WorkLimitError) as error:  # a Python file's own test
            kind: Kind = error.kind if isinstance(error, KernelFault) else "unjudged"
            yield Standing(report=self._refused(file, kind, f"As the file was run: {error}"))
        except CompileError as error:
            found = re.search(
                rf"{re.escape(file.name)}[(:](\d+)\S* (?:catastrophic |fatal )?error", str(error)
            )
            yield Standing(
                report=self._refused(file, "compile", str(error), int(found[1]) if found else None)
            )
        except Raised as error:
            kind = "unjudged" if error.kind == "unjudged" else "compile"
            yield Standing(report=self._refused(file, kind, str(error), error.line))
        except (TypeError, ValueError) as error:
            yield Standing(report=self._refused(file, "signature", str(error)))
        else:
            on_whole_tiles, name = False, submissions[0].kernel.name
            try:
                submissions = launched(submissions)
                on_whole_tiles = is_right_on_whole_tiles(submissions)
                yield Standing(on_whole_tiles)
                report, submission = assess(submissions)
            except (TypeError, ValueError, DeviceError) as error:
                kind = "signature" if isinstance(error, TypeError) else "launch"
                yield Standing(
                    on_whole_tiles, Report(name, self.settings.spec.name, Failure(kind, str(error)))
                )
                return
            standing = Standing(on_whole_tiles, report, submissions.index(submission))
            if report.ok and (self.estimate or TIME in self.scheme.budget):
                yield standing._replace(report=replace(report, estimated=_UNFINISHED))
                if TIME in self.scheme.budget:  # which is for one size, whatever the kernel
                    report.estimate_at = report.estimate_at or full_size(submission)
                report.estimated = True
                report.estimate()
            yield standing
            if failure := self._failure_where_timed(report, submission):
                yield standing._replace(
                    report=replace(report, failure=failure, traffic=None, estimated=False)
                )

    def _failure_where_timed(self, report: Report, submission: Submission) -> Failure | None:
        """A budget is for a larger size than any tried so far, where leaving work out would meet it."""
        found = (
            report.estimates if TIME in self.scheme.budget and isinstance(submission.spec, Problem) else None
        )
        if found and found.own.microseconds <= min(self.scheme.budget[TIME], _QUICK_TO_EMULATE):
            return failure_at(submission, found.shape)
        return None

    def _refused(self, file: Path, kind: Kind, message: str, line: int | None = None) -> Report:
        name = self.source.launcher or self.source.name or file.name
        return Report(name, self.settings.spec.name, Failure(kind, message, line=line))

    def _time(self, file: Path, report: Report, reading: int) -> None:
        """In this process, for a fork cannot use the GPU, and so one kernel at a time."""
        from gemmbook.checker.speed import add_speed

        try:
            add_speed(report, launched(self.source.submissions(file, self.settings))[reading])
        except Exception as error:  # CuPy's and the driver's have no common base
            report.not_timed = f"the GPU failed: {error}"
