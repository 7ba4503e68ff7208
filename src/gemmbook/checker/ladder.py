"""The shapes and the kinds of data that a kernel is tried on."""

import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gemmbook.checker.settings import is_possible
from gemmbook.checker.sizes import free_axes, growing, longest, shape, spread, within_reach
from gemmbook.checker.submission import Submission
from gemmbook.ops import Problem
from gemmbook.ops.diagnosis import Data
from gemmbook.ops.problem import ProblemError
from gemmbook.ops.spec import Sizes
from gemmbook.plan.operands import ceil_div, round_up
from gemmbook.verify.problem_data import BITS, is_whole, teachers

# For ops of one, two and three sizes. Each axis in turn is the longest, is one past a tile, is longer than
# a tile of 256, and is longer than the largest block.
# fmt: off
_SHAPES: list[list[Sizes]] = [
    [(n,) for n in (1, 2, 3, 7, 32, 33, 255, 256, 257, 1023, 1024, 1030, 4096, 4099, 16384, 33333)],
    [
        (1, 1), (2, 3), (3, 2), (16, 16), (17, 9), (32, 32), (33, 32), (32, 33), (33, 65), (65, 33), (1, 705),
        (705, 1), (128, 128), (256, 64), (133, 261), (261, 133), (3, 1061), (1061, 3),
    ],
    [
        (1, 1, 1), (2, 4, 3), (3, 2, 5), (7, 5, 2), (16, 16, 16), (17, 9, 31), (32, 32, 32), (33, 32, 32),
        (32, 33, 32), (32, 32, 33), (35, 79, 19), (1, 67, 65), (67, 1, 130), (3, 5, 1061), (128, 128, 64),
        (259, 70, 11), (70, 259, 11), (131, 137, 71), (1061, 2, 3), (2, 1061, 3),
    ],
]
# fmt: on
_EQUAL = (1, 2, 3, 7, 16, 17, 32, 33, 64, 79, 128, 131, 261, 1061)
_WARP = 32
# For one, two, three and more sizes: the largest product that any kernel and any reference can afford.
_SURE = (300, 10_000, 40_000, 70_000)
_FOR_ODD_DATA: list[list[Sizes]] = [
    [(7,), (261,)],
    [(5, 7), (33, 65)],
    [(5, 7, 6), (9, 35, 19)],
    [(5, 6, 7, 9)],
    [(3, 4, 5)],
]
_MOST_FAR_BELOW = 3
_FEW_CHOICES = 16
_PROBE = (5, 7, 70)
_VARIED = [(7, 5, 3), (32, 32, 32), (70, 67, 71)]
_RANDOM_UP_TO = 60_000  # multiply-adds. Past that, exact integers find all that random data would
_MOST_POINTS = 2_300_000  # where sizes are equal or many, the product at which a shape is left out


class Example(NamedTuple):
    """`varied` names the factors and strides that are given a value that has an effect.

    If some inputs are `chosen`, only they get this kind of data. A `further` example is one that the teacher
    may not have had in mind, so it is left out if it would be unfair.
    """

    sizes: Sizes
    data: Data
    varied: tuple[str, ...] = ()
    chosen: tuple[str, ...] = ()
    further: bool = False


def any_shape(submission: Submission) -> list[Example]:
    """The examples that every kernel gets, from small to large; then the probe, the factors and strides."""
    spec, shapes = submission.spec, _table(submission)
    shapes = [sizes for sizes in shapes if _is_sure(submission, sizes)] or shapes[:1]
    if max(submission.multiples) > 1 and not submission.settings.square:
        # Rounding up can make small shapes all alike, and square. These stay oblong.
        oblongs = _oblongs(submission)
        shapes += [sizes for sizes in oblongs if _rank(submission) <= 3 or math.prod(sizes) <= _MOST_POINTS]
    for axis, values in spec.choices.items() if isinstance(spec, Problem) else ():
        shapes += [
            shape(submission, {axis: size}, roomy=True) for size in values if 1 < len(values) <= _FEW_CHOICES
        ]
    varied = [submission.fit(sizes) for sizes in _VARIED]
    return _examples(submission, [*shapes, *submission.settings.shapes], submission.fit(_PROBE), varied)


def series(submission: Submission) -> Iterator[list[Example]]:
    """The examples that come after those. Each series is followed for as long as it is affordable."""
    spec, table = submission.spec, _table(submission)
    if isinstance(spec, Problem):
        yield from _odd_data(submission, spec)
    for data in spec.hard_data:
        shapes = within_reach(submission, _for_odd_data(submission))
        yield [Example(sizes, data, (), tuple(spec.inputs)[:1], further=True) for sizes in shapes]
    if _rank(submission) == 1 or (submission.settings.square and isinstance(spec, Problem)):
        further = longest(submission, beyond=max(map(max, table), default=0))
        yield [Example(sizes, _usual(submission), further=sizes in further) for sizes in (*table, *further)]
    elif isinstance(spec, Problem):
        for sizes in (sizes for sizes in table if not _is_sure(submission, sizes)):
            halved = (
                {axis: ceil_div(n, by) for axis, n in zip(spec.axes, sizes, strict=True)} for by in (4, 2)
            )
            steps = within_reach(submission, [shape(submission, each) for each in halved])
            yield [*(Example(each, "random", further=True) for each in steps), Example(sizes, "random")]
        for shapes in growing(submission, table):
            yield [Example(sizes, "random", further=True) for sizes in shapes]


def middling(submission: Submission) -> Sizes:
    """A shape that is cheap, and has no size so small as to be a special case."""
    return _for_odd_data(submission)[-1]


def _rank(submission: Submission) -> int:
    return max(len(free_axes(submission)), 1)


def _is_sure(submission: Submission, sizes: Sizes) -> bool:
    """Whether the shape needs no smaller ones to show that it is affordable. The book's ops are known."""
    free, rank = free_axes(submission), min(_rank(submission), len(_SURE))
    points = math.prod(size for axis, size in zip(submission.spec.axes, sizes, strict=True) if axis in free)
    return points <= _SURE[rank - 1] or not isinstance(submission.spec, Problem)


def _table(submission: Submission) -> list[Sizes]:
    rank = _rank(submission)
    if submission.settings.square and rank > 1:
        return _affordable([submission.fit((size,)) for size in _EQUAL])
    if rank <= len(_SHAPES):
        return within_reach(submission, [spread(submission, sizes) for sizes in _SHAPES[rank - 1]])
    ones = [tuple(1 if n == axis else 3 + n % 2 for n in range(rank)) for axis in range(rank)]
    shapes = [spread(submission, sizes) for sizes in (*_SHAPES[2][:5], *ones)]
    if not isinstance(submission.spec, Problem):  # a problem's sizes grow in series of their own
        shapes += map(submission.fit, _SHAPES[2][5:])
    return _affordable([sizes for sizes in dict.fromkeys(shapes) if is_possible(submission.spec, sizes)])


def _for_odd_data(submission: Submission) -> list[Sizes]:
    rank = 1 + (_rank(submission) > 1) if submission.settings.square else _rank(submission)
    patterns = _FOR_ODD_DATA[min(rank, len(_FOR_ODD_DATA)) - 1]
    return list(dict.fromkeys(spread(submission, sizes, roomy=True) for sizes in patterns))


def _odd_data(submission: Submission, problem: Problem) -> Iterator[list[Example]]:
    """For the arrays that the teacher leaves to chance: one sign, ties, other magnitudes, and every bit."""
    shapes, dtypes = within_reach(submission, _for_odd_data(submission)), submission.dtypes
    try:
        given = teachers(problem, np.random.default_rng(0), shapes[0]) if shapes else problem.inputs
    except ProblemError:
        return
    arrays = [name for name in problem.inputs if name not in given and problem.operands[name]]
    reals = tuple(name for name in arrays if not is_whole(dtypes[name]))
    signed = tuple(name for name in arrays if dtypes[name].kind not in "bu")
    # Products of two large numbers would overflow a half, in which a kernel may hold them.
    has_halves = problem.spacing or any(x.itemsize < 4 and not is_whole(x) for x in dtypes.values())
    kinds: list[tuple[Data, tuple[str, ...]]] = [
        ("negative", signed),
        ("positive", signed),
        ("ties", reals),
        ("small", reals),
        ("large", reals[:1] if has_halves else reals),
    ]
    kinds += [("far below", (name,)) for name in reals[:_MOST_FAR_BELOW]]
    for data, chosen in kinds:
        yield [Example(sizes, data, (), chosen, further=True) for sizes in shapes if chosen]
    integers = tuple(name for name in arrays if dtypes[name].kind in "iu" and dtypes[name] != np.uint8)
    # Alone too, since packed words may have all their bits where the numbers that they multiply may not.
    for chosen in dict.fromkeys([integers, *((name,) for name in integers)]) if integers else ():
        width = 8 * max(dtypes[name].itemsize for name in chosen)
        widths = [data for data, count in BITS.items() if count < width or data == "all bits"]
        for sizes in shapes:
            yield [
                Example(sizes, "random"),
                *(Example(sizes, data, (), chosen, further=True) for data in widths),
            ]


def whole_tiles(submission: Submission, size: int) -> list[Example]:
    """The kindest examples: equal sizes, of one tile and of two, but of no less than a warp."""
    shapes = _affordable([spread(submission, (round_up(_WARP, tiles * size),)) for tiles in (1, 2)])
    return _examples(submission, shapes, shapes[0], shapes[:1])


def _affordable(shapes: list[Sizes]) -> list[Sizes]:
    return [sizes for sizes in shapes if math.prod(sizes) <= _MOST_POINTS] or shapes[:1]


def _usual(submission: Submission) -> Data:
    return "integers" if submission.spec.exact_on_integers else "random"


def _examples(
    submission: Submission, shapes: list[Sizes], probe: Sizes, varied: list[Sizes]
) -> list[Example]:
    spec, extras = submission.spec, submission.extras
    shapes = sorted((sizes for sizes in shapes if is_possible(spec, sizes)), key=math.prod)
    usual = _usual(submission)
    small = max(_RANDOM_UP_TO, math.prod(min(shapes, key=math.prod, default=())))
    examples = [Example(sizes, usual) for sizes in shapes]
    examples += [Example(sizes, "random") for sizes in shapes if math.prod(sizes) <= small]
    examples.sort(key=lambda each: math.prod(each.sizes))
    if spec.probe:
        examples.append(Example(probe, "probe"))
    examples += [Example(varied[0], usual, (name,)) for name in extras]
    examples += [Example(sizes, usual, tuple(extras)) for sizes in varied if extras]
    if not examples:
        raise ValueError(f"every shape leaves an array of {spec.name} empty or huge; give some in shapes")
    return list(dict.fromkeys(examples))


def _oblongs(submission: Submission) -> list[Sizes]:
    axes = len(submission.multiples)
    shapes = [tuple(1 + (axis + turn) % axes for axis in range(axes)) for turn in range(axes)]
    return [submission.fit(tuple(map(operator.mul, sizes, submission.multiples))) for sizes in shapes]
