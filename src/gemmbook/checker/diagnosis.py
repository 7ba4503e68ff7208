"""From a wrong result to the mistake that would explain it. Where it can, a further run tests the guess."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gemmbook.checker import examples
from gemmbook.checker.examples import Outcome
from gemmbook.checker.ladder import Example
from gemmbook.checker.submission import Submission
from gemmbook.course import ReadyProblem
from gemmbook.errors import GemmbookError
from gemmbook.ops import Problem
from gemmbook.ops.diagnosis import UNKNOWN, Data, by_place, first, too_few_bits
from gemmbook.plan.elements import HALVES
from gemmbook.runtime import Kernel
from gemmbook.verify.problem_data import BITS

_SIGNS: tuple[Data, ...] = ("negative", "positive")
_EXP = "An exponential may overflow or vanish: in a softmax, subtract the maximum first."
_ODD_DATA: dict[Data, str] = {
    "negative": "are all negative. Look at first values, such as a maximum's, and at padding.",
    "positive": "are all positive. Look at first values, such as a minimum's, and at padding.",
    "ties": "include zeros and repeats. Look at each < and <=, and at what is divided by.",
    "small": "are near 0.001. Look at each epsilon and threshold.",
    "large": f"reach a hundred and more. {_EXP}",
    "far below": f"are all below -100. {_EXP} Look at a maximum's first value too.",
    **dict.fromkeys(
        BITS, "use their upper bits. Look at shifts, masks, signs, and types that are too narrow."
    ),
}


def confirmed(submission: Submission, outcome: Outcome) -> Outcome:
    """An integer that looks unwritten may have been stored, as a sort's padding is. A second run tells."""
    is_poisoned = outcome.result.dtype.kind in "iu" and outcome.name not in submission.spec.inputs
    if is_poisoned and outcome.unwritten.any():
        with suppress(GemmbookError, ValueError):
            again = examples.run(submission, outcome.example, zeroed=True)
            if again.name == outcome.name:
                # An element whose answer is -1 started as 0 the first time too.
                follows_its_start = (again.result != outcome.result) | (outcome.result == 0)
                return replace(outcome, unwritten=outcome.unwritten & follows_its_start)
    return outcome


def first_difference(submission: Submission, outcome: Outcome) -> str:
    place, result = first(outcome.wrong), outcome.result
    got = f"is {_number(result[place])}"
    if outcome.unwritten[place]:
        got = "was never written, or is NaN" if np.isnan(result[place]) else f"still {got}"
    truth = _number(outcome.truth[place])
    if got == f"is {truth}":  # they differ only in digits that a float32 lacks
        got, truth = f"is {float(result[place])!r}", repr(float(outcome.truth[place]))
    is_sorted = isinstance(submission.spec, Problem) and outcome.name in submission.spec.any_order
    return f"{'Once sorted, ' * is_sorted}{outcome.name}{list(place) or ''} {got}; it should be {truth}."


def of_varied(submission: Submission, example: Example) -> str:
    """For an example that is right until its factors or strides are given an effect."""
    strides, factors = submission.spec.convention.strides, examples.factors(submission, example)
    changes = [
        f"{name} is more than the length of a {submission.line_of(strides[name])} of {strides[name]}"
        if name in strides
        else f"{name} is {factors[name]:g}"
        for name in example.varied
    ]
    return (
        f"it goes wrong only when {' and '.join(changes)}. "
        f"Look at each place where it uses, or should use, {' or '.join(example.varied)}."
    )


def of_odd_data(example: Example) -> str:
    """For an example that is right on ordinary data."""
    values = f"the values in {', '.join(example.chosen)}"
    return f"it is right on ordinary data, but not when {values} {_ODD_DATA[example.data]}"


def likely_mistake(submission: Submission, outcome: Outcome) -> str:
    """The end of a sentence that starts "Likely mistake:"."""
    name, spec, example = outcome.name, submission.spec, outcome.example._replace(varied=())
    with np.errstate(all="ignore"):
        is_nan = (np.isnan(outcome.result) & outcome.wrong).any()
        if outcome.truth[outcome.wrong].any() and _is_right(submission, example, zeroed=True):
            advice = "Start from 0, and store with =."
            if isinstance(spec, ReadyProblem):
                advice = "Set it first."
            elif spec.convention.dtypes is not None:
                advice = f'Set it first, unless the problem should say initial={{"{name}": 0}}.'
            return f"it adds to what {name} held before, which may be anything. {advice}"
        if outcome.unwritten.all():
            if is_nan and _stores(submission, example):
                return (
                    f"it uses what {name} held before, which may be anything. That is not its only mistake."
                )
            return f"nothing is stored in {name}. The store is missing, or a guard turns every thread away."
        if outcome.unwritten.any():
            if is_nan and _stores(submission, example, outcome.unwritten):
                return f"it uses what {name} held before, which may be anything."
            return (
                f"no thread stores to the elements marked ?. A guard is too strict, {name}'s index is wrong, "
                "or the grid is too small or lies the other way round."
            )
        if is_nan:
            return f"NaN comes from 0 / 0, from arithmetic on an infinity, or from reading {name}."
        if isinstance(spec, Problem) and (sign := _failing_sign(submission, example)):
            return f"it goes wrong when every input is {sign}. Look at first values, and at signs."
        is_rounded = outcome.data == "integers" and spec.probe and _looks_rounded(outcome)
        if is_rounded and _is_right(submission, example._replace(data="signs")):
            return f"it is nearly right, and exact on small sums. {too_few_bits(outcome.result.dtype)}"
        if submission.settings.column_major and outcome.data == "integers":
            return by_place(outcome.wrong) or UNKNOWN  # an op's advice on indices is for row-major arrays
        found = spec.diagnose(outcome)
        return _private_tile(submission, is_explained=found != UNKNOWN) or found


def _private_tile(submission: Submission, *, is_explained: bool) -> str | None:
    """A tile that lacks __shared__ but starts as zeros makes no fault, only a wrong result."""
    if not isinstance(submission.kernel, Kernel):
        return None
    ptx = submission.kernel.ptx
    if "ld.local" not in ptx or "bar.sync" not in ptx or (is_explained and ".shared" in ptx):
        return None
    return (
        "it has a barrier, and an array of which each thread has its own copy. "
        "If the threads are meant to fill that array together, it lacks __shared__."
    )


def _looks_rounded(outcome: Outcome) -> bool:
    """Whether the result is near the truth, and has no more digits than a 16-bit type holds."""
    got = outcome.result.astype(np.float64)
    is_near = (abs(got - outcome.truth) <= abs(outcome.truth).max() / 16).all()
    return is_near and any((got.astype(dtype) == got).all() for dtype in HALVES)


def _is_right(submission: Submission, example: Example, *, zeroed: bool = False) -> bool:
    try:
        return examples.run(submission, example, zeroed=zeroed).ok
    except (GemmbookError, ValueError):
        return False


def _failing_sign(submission: Submission, example: Example) -> Data | None:
    """The sign on which a kernel fails, if it is right on the other."""
    if example.further:
        return None
    signed = example._replace(chosen=tuple(submission.spec.inputs))
    failing = [sign for sign in _SIGNS if not _is_right(submission, signed._replace(data=sign))]
    return failing[0] if len(failing) == 1 else None


def _stores(submission: Submission, example: Example, where: np.ndarray | None = None) -> bool:
    """Whether elements that stayed NaN are written after all, as shows when they start at 0."""
    try:
        result = examples.run(submission, example, zeroed=True).result
    except (GemmbookError, ValueError):
        return False
    return bool((result if where is None or where.shape != result.shape else result[where]).any())


def _number(value: np.generic) -> str:
    if value.dtype.kind in "biu":
        return str(value)
    return f"{float(value):.9g}"  # type: ignore[arg-type]
