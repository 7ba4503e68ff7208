"""The search for the smallest shape on which a kernel fails."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, islice, permutations
from typing import NamedTuple

from gemmbook.checker import diagnosis, examples, ladder, picture
from gemmbook.checker.climbing import Climb
from gemmbook.checker.examples import Outcome, Unfair
from gemmbook.checker.host_work import HostWork
from gemmbook.checker.ladder import Example
from gemmbook.checker.parameters import how
from gemmbook.checker.python_calls import Raised
from gemmbook.checker.python_function import PythonFunction
from gemmbook.checker.report import Failure, Report
from gemmbook.checker.settings import is_possible, matrices
from gemmbook.checker.submission import Submission, named
from gemmbook.errors import GemmbookError, KernelFault, UnsupportedInstruction, WorkLimitError
from gemmbook.ops.spec import Sizes
from gemmbook.programs import ProgramError
from gemmbook.runtime import Kernel
from gemmbook.runtime.limits import MAX_GRID, dim3

Ending = Outcome | GemmbookError | ValueError  # the last is for a grid that no GPU takes
Attempt = Callable[[Example], Ending | None]

# A result of one or two elements shows no pattern, so a mistake is also looked at on one of these.
_ROOMY: list[list[Sizes]] = [[(40,)], [(11, 19), (11, 11)], [(11, 19, 7), (11, 11, 11)]]
_OBLONG = (259, 70, 1)
_QUICK_UP_TO = 60_000  # the product of the sizes, in the examples that test another reading
_MOST_LAYOUTS = 8
_MOST_SHRINKING = 1_000_000  # elements, in all the examples of one search


class _Walk(NamedTuple):
    """The examples that passed, the one that then failed, and those left out for their cost."""

    passed: list[Example]
    failed: Example | None
    too_dear: list[Example]


class _Runs:
    """Runs examples. Grids that come to the same blocks share a run."""

    def __init__(self) -> None:
        self._endings: dict[object, Ending | None] = {}

    def attempt(self, submission: Submission, example: Example) -> Ending | None:
        """None for sizes that the op does not have, and for an example that would be unfair."""
        if not is_possible(submission.spec, example.sizes):
            return None
        try:
            grid = dim3("grid", submission.grid.blocks(*example.sizes), MAX_GRID)
        except ValueError as error:
            return None if example.further else error
        sizes = dict(zip(submission.spec.axes, example.sizes, strict=True))
        values = tuple(sizes.get(str(role), role) for role in submission.binding.roles)
        key = example, grid, values, submission.binding.dtypes, submission.settings.column_major
        if key not in self._endings:
            try:
                self._endings[key] = examples.run(submission, example)
            except Unfair:
                self._endings[key] = None
            except (KernelFault, UnsupportedInstruction, WorkLimitError, ProgramError) as error:
                error.__context__ = error.__cause__ = None
                self._endings[key] = error.with_traceback(None)  # which holds the emulator's memory
        return self._endings[key]

    def reach(self, submission: Submission, tried: Sequence[Example]) -> int:
        """How many examples pass before one fails."""
        failing = (n for n, example in enumerate(tried) if not _is_ok(self.attempt(submission, example)))
        return next(failing, len(tried))

    def walk(self, submission: Submission) -> _Walk:
        """Try every example, as far as the first that fails."""
        tried = ladder.any_shape(submission)
        passed = tried[: self.reach(submission, tried)]
        if len(passed) < len(tried):
            return _Walk(passed, tried[len(passed)], [])
        for example in (climb := Climb(submission.spec, ladder.series(submission))):
            ending = self.attempt(submission, example)
            if isinstance(ending, Outcome) and ending.ok:
                passed.append(example)
                climb.passed(ending.cost)
            elif isinstance(ending, WorkLimitError):
                climb.too_dear.append(example)
            elif ending is not None:
                return _Walk(passed, example, [])
        return _Walk(passed, None, climb.too_dear)


def judge(submissions: Sequence[Submission]) -> tuple[Report, Submission]:
    """Try one kernel in each of its readings. The report is of the first that passes, else of the best."""
    runs, walks = _Runs(), dict[Submission, _Walk]()
    for submission in submissions:
        walk = walks[submission] = runs.walk(submission)
        if walk.failed is None:
            return _report(submission, walk, None), submission
        if _is_slow(runs.attempt(submission, walk.failed)) and len(walk.passed) > 10:
            break  # it is right so far, and another grid would be as slow
    # A reading that goes against the names may pass a kernel, but is not what its author is told about.
    by_name = submissions[0].binding.roles
    reached = {s: len(w.passed) for s, w in walks.items() if s.binding.roles == by_name or s.binding.guessed}
    submission, *tied = (each for each in reached if reached[each] == max(reached.values()))
    walk, tied = walks[submission], [each for each in tied if each.binding == submission.binding]
    assert walk.failed is not None
    if tied and isinstance(runs.attempt(submission, walk.failed), Outcome):
        submission = min([submission, *tied], key=_gaps)  # the mistake showed before the grids differed
    example = _shrink(partial(runs.attempt, submission), walks[submission].failed or walk.failed, submission)
    failure = _failure(submission, partial(runs.attempt, submission), example)
    if isinstance(submission.kernel, PythonFunction):  # whose arrays carry their own sizes and layouts
        return _report(submission, walk, failure), submission
    if failure.kind not in ("unjudged", "host") and (
        mistake := _other_reading(runs, submission, submissions, example)
    ):
        failure = dataclasses.replace(failure, mistake=mistake)
    report = _report(submission, walk, failure)
    if failure.kind in ("wrong", "out-of-bounds") and not submission.settings.boxes:  # a box has its layout
        report.notes += _other_layout(runs, submission, submissions, example)
    return report, submission


def is_right_on_whole_tiles(submissions: Sequence[Submission]) -> bool:
    runs, first = _Runs(), submissions[0]
    size = first.settings.whole if isinstance(first.kernel, Kernel) else math.lcm(128, *first.multiples)
    pairs = ((each, ladder.whole_tiles(each, size)) for each in submissions)
    return any(runs.reach(submission, tried) == len(tried) for submission, tried in pairs)


def failure_at(submission: Submission, sizes: Sizes) -> Failure | None:
    """How a kernel fails on one more shape, if it does. A shape that is too much work proves nothing."""
    attempt, example = partial(_Runs().attempt, submission), Example(sizes, "random", further=True)
    ending = attempt(example)
    if _is_ok(ending) or isinstance(ending, WorkLimitError):
        return None
    return _failure(submission, attempt, example)


def _is_ok(ending: Ending | None) -> bool:
    return ending is None or (isinstance(ending, Outcome) and ending.ok)


def _gaps(submission: Submission) -> tuple[float, float]:
    """How much of an oblong result a grid misses. The second count is for a kernel that adds to it."""
    example = Example(submission.fit(_OBLONG[: len(submission.multiples)] + (1,) * 8), "random")
    try:
        poisoned, zeroed = examples.run(submission, example), examples.run(submission, example, zeroed=True)
    except (GemmbookError, ValueError):
        return math.inf, math.inf
    return int(poisoned.unwritten.sum()), int(zeroed.wrong.sum())


def _is_slow(ending: Ending | None) -> bool:
    return isinstance(ending, WorkLimitError) or (isinstance(ending, KernelFault) and ending.kind == "hang")


def _shrink(attempt: Attempt, example: Example, submission: Submission) -> Example:
    """Bisect each size in turn, until one step down along any axis passes or the search grows too dear."""
    if _is_slow(attempt(example)) or isinstance(attempt(example), UnsupportedInstruction | HostWork):
        return example
    before, square, left = None, submission.settings.square, _MOST_SHRINKING
    while example != before:
        before = example
        for axis, step in enumerate(submission.multiples[:1] if square else submission.multiples):
            passes, fails = 0, example.sizes[axis] // step
            while fails - passes > 1 and left > 0:
                middle = (passes + fails) // 2 if passes else 1
                sizes = submission.fit((*example.sizes[:axis], middle * step, *example.sizes[axis + 1 :]))
                left -= max(map(math.prod, submission.spec.shapes(sizes)))
                ending = attempt(example._replace(sizes=sizes))
                if _is_ok(ending) or isinstance(ending, WorkLimitError):
                    passes = middle
                else:
                    fails, example = middle, example._replace(sizes=sizes)
    return example


def _failure(submission: Submission, attempt: Attempt, example: Example) -> Failure:
    if example.varied and not _is_ok(attempt(plain := example._replace(varied=()))):
        example = plain
    if submission.spec.exact_on_integers and not _is_ok(attempt(exact := example._replace(data="integers"))):
        example = exact  # precision is to blame only if this is right
    if example.chosen and not _is_ok(attempt(ordinary := example._replace(data="random", chosen=()))):
        example = ordinary
    ending = attempt(example)
    assert ending is not None
    mistake = diagnosis.of_varied(submission, example) if example.varied else None
    mistake = diagnosis.of_odd_data(example) if example.chosen else mistake
    if isinstance(ending, KernelFault):
        return Failure(ending.kind, str(ending), example.sizes, ending.line, mistake)
    if isinstance(ending, HostWork):
        return Failure("host", str(ending), example.sizes)
    if isinstance(ending, Raised):
        mistake = None if ending.kind == "unjudged" else mistake
        return Failure(ending.kind, str(ending), example.sizes, ending.line, mistake)
    if isinstance(ending, ProgramError):
        return Failure("launch", str(ending), example.sizes, mistake=mistake)
    if isinstance(ending, GemmbookError):
        return Failure("unjudged", f"The emulator could not run it. {ending}", example.sizes)
    if isinstance(ending, ValueError):
        blocks = submission.grid.blocks(*example.sizes)
        if 0 in (blocks if isinstance(blocks, Sequence) else [blocks]):
            mistake = "the grid's division rounds down. To round up, write (size + tile - 1) // tile."
        return Failure("launch", str(ending), example.sizes, mistake=mistake)
    if ending.spoilt and ending.spoilt in submission.spec.outputs:
        message = f"It stores between the {submission.line_of(ending.spoilt)}s of {ending.spoilt}."
        return Failure("wrong", message, example.sizes, None, mistake)
    if ending.spoilt:
        mistake = f"a store goes to {ending.spoilt}, and not to {ending.name}. Declare the inputs const."
        return Failure("input-changed", "The kernel changed its input.", example.sizes, mistake=mistake)
    roomy = [tuple(map(max, example.sizes, submission.fit(sizes))) for sizes in submission.by_rank(_ROOMY)]
    roomy = [sizes for sizes in roomy if math.prod(sizes) <= _QUICK_UP_TO or not example.further]
    others = (attempt(example._replace(sizes=sizes)) for sizes in roomy)
    larger = next((other for other in others if isinstance(other, Outcome) and other.wrong.any()), ending)
    shown = diagnosis.confirmed(submission, larger)
    ending = shown if larger is ending else diagnosis.confirmed(submission, ending)
    return Failure(
        "wrong",
        diagnosis.first_difference(submission, ending),
        example.sizes,
        mistake=mistake or diagnosis.likely_mistake(submission, shown),
        picture=picture.draw(submission, shown),
    )


def _other_reading(
    runs: _Runs, submission: Submission, submissions: Sequence[Submission], example: Example
) -> str | None:
    """Whether the kernel would be right with its sizes in other roles, or if they were all equal."""
    axes, binding = submission.spec.axes, submission.binding
    if len(set(example.sizes)) == 1 or example.varied or _is_slow(runs.attempt(submission, example)):
        return None
    quick = _quick(submission)
    taken = [axis for axis in axes if axis in binding.roles]
    if len(taken) == 1 < len(axes):
        equal = [example._replace(sizes=submission.fit((size,))) for size in (3, 17, 33)]
        if len(set(submission.multiples)) == 1 and runs.reach(submission, equal) == len(equal):
            return (
                f"it takes one size, and is right when {' = '.join(axes)}. If that is all that is asked, "
                "say so with --square or square=True."
            )
    for order in islice(permutations(axes), 1, 6):
        swaps = dict(zip(axes, order, strict=True))
        swapped = binding._replace(roles=tuple(swaps.get(str(role), role) for role in binding.roles))
        for each in (s for s in submissions if s.binding == binding):
            other = dataclasses.replace(each, binding=swapped)
            if runs.reach(other, [*quick, example]) > len(quick) > 0:
                changed = {name: role for name, role in other.bound.items() if role != each.bound[name]}
                mixed = " and ".join(f"{name} is taken for {role}" for name, role in changed.items())
                return (
                    f"its sizes are mixed up: it is right if {mixed}. If that is meant, give {how(changed)}."
                )
    return None


def _other_layout(
    runs: _Runs, submission: Submission, submissions: Sequence[Submission], example: Example
) -> list[str]:
    """A note, if the kernel would be right with other matrices column-major. The fewest are tried first."""
    names, tried = matrices(submission.spec), [*_quick(submission), example]
    layouts = (layout for count in range(len(names) + 1) for layout in combinations(names, count))
    for layout in islice(layouts, _MOST_LAYOUTS):
        settings = dataclasses.replace(submission.settings, column_major=layout)
        for each in (s for s in submissions if s.binding == submission.binding):
            if runs.reach(dataclasses.replace(each, settings=settings), tried) == len(tried) > 1:
                if not layout:
                    return ["It is right on small shapes if every matrix is row-major."]
                listed = ",".join(layout)
                return [
                    f"It is right on small shapes with {', '.join(layout)} column-major. If that is meant, "
                    f'give --column-major {listed} or column_major="{listed}".'
                ]
    return []


def _quick(submission: Submission) -> list[Example]:
    return [each for each in ladder.any_shape(submission) if math.prod(each.sizes) <= _QUICK_UP_TO]


def _report(submission: Submission, walk: _Walk, failure: Failure | None) -> Report:
    notes, passed = [], sorted(walk.passed, key=lambda each: math.prod(each.sizes))
    if not failure and (dear := [each.sizes for each in walk.too_dear if not each.chosen]):
        others = f", and {len(dear) - 1} more," if dear[1:] else ""
        notes.append(f"{named(submission.spec.axes, dear[0])}{others} would take too long to try.")
    if guessed := {name: submission.bound[name] for name in submission.binding.guessed}:
        notes.append(f"The names do not say which parameter is which. They were taken as in {how(guessed)}.")
    if submission.settings.square:
        notes.append("Only equal sizes were tried.")
    if turned := submission.settings.column_major:
        notes.append(f"Column-major: {', '.join(turned)}.")
    return Report(
        kernel=submission.kernel.name,
        op=submission.spec.name,
        failure=failure,
        dtypes=[dtype.name for dtype in submission.binding.dtypes],
        block=submission.settings.block if isinstance(submission.kernel, Kernel) else (),
        grid=submission.grid.formula,
        multiple_of=submission.multiples,
        shapes=list(dict.fromkeys(t.sizes for t in passed if not failure or t.sizes != failure.shape)),
        axes=submission.spec.axes,
        parameters=submission.bound,
        notes=notes,
    )
