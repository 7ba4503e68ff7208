"""A kernel's estimated time on an H100, beside that of some of the book's steps on the same work."""

import math
from collections.abc import Sequence

from gemmbook.checker import examples
from gemmbook.checker.full_size import affordable_size, full_size
from gemmbook.checker.report import Estimated, Estimates
from gemmbook.checker.submission import Submission, times
from gemmbook.errors import GemmbookError
from gemmbook.estimator import Estimate
from gemmbook.measure.estimates import estimate_step
from gemmbook.ops.spec import Sizes
from gemmbook.runtime import Kernel

_REHEARSAL = 2**17  # the product of its sizes, at most


def estimates(submission: Submission, chosen: Sizes | None, passed: Sequence[Sizes]) -> Estimates | str:
    """For a kernel that has passed, at the `chosen` sizes or else at the largest affordable; or why not."""
    remarks, where = [], ""
    try:
        run = must_run(submission, passed)
        sizes = chosen or affordable_size(submission, run=run)
        if not chosen and sizes != full_size(submission):
            why = (
                "its launches depend on each other's results"
                if run
                else "the problem's data takes long to make"
            )
            remarks.append(
                f"The size is below the usual {times(full_size(submission))}, because {why}. "
                "A budget is judged at the usual size, unless you choose another."
            )
        where = f"at size {times(sizes)} "
        own = examples.estimate(submission, sizes, run=run)
        book = [_row(name, estimate_step(case, name)) for name, case in submission.landmarks(sizes)]
    except Exception as error:  # whatever it is, the kernel has passed, and its report must show that
        return f"{where}the model cannot take it: {reason(error)}"
    if "shared_bytes" in submission.settings.guessed:
        remarks.append("It was given all the shared memory that a block can have. Give shared_bytes.")
    if len(own.launches) > 1:
        remarks.append(
            f"The time is that of {len(own.launches):,} launches, and leaves out the host's work. "
            f"The other figures are those of the slowest, {own.kernel}."
        )
    line = next(iter(own.lines), None)
    return Estimates(sizes, _row(own.kernel, own), book, own.advice, line, [*remarks, *own.remarks])


def must_run(submission: Submission, passed: Sequence[Sizes]) -> bool:
    """Whether a launcher's estimate changes if its kernels are only sampled, and so leave no results."""
    if isinstance(submission.kernel, Kernel):
        return False
    rehearsal = max(
        (each for each in passed if math.prod(each) <= _REHEARSAL), key=math.prod, default=passed[0]
    )
    true = examples.estimate(submission, rehearsal, run=True)
    try:
        return examples.estimate(submission, rehearsal, run=False).seconds != true.seconds
    except (GemmbookError, ValueError):
        return True


def reason(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


def _row(name: str, found: Estimate) -> Estimated:
    return Estimated(
        name, found.seconds * 1e6, found.limit, found.registers, found.spill_bytes, found.occupancy
    )
