"""Diagrams for the chapter on reductions."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, sketch
from gemmbook.views.style import BLUE, GREEN, GREY, ORANGE, PALETTE, RED, canvas

_VALUES = [3, 1, 4, 1, 5, 9, 2, 6]
_LEFT, _PITCH, _DROP = 15, 6.5, 6.5


def tree() -> Picture:
    """Eight values folded in half three times."""
    fig = _rounds("partial[{}]", everyone=False)
    return figure(
        fig,
        "Eight numbers are summed in three rounds. In each, the upper half of those that are left is added "
        "to the lower half, until the first place holds the total, 31.",
    )


def butterfly() -> Picture:
    """Eight lanes that trade values three times."""
    fig = _rounds("lane {}", everyone=True)
    return figure(
        fig,
        "Eight lanes trade numbers with the lane 4 away, then 2 away, then 1 away, and add what they get. "
        "After three rounds every lane holds the total, 31.",
    )


def _rounds(heading: str, *, everyone: bool) -> Figure:
    fig, ax = sketch(68, 26)
    values = list(_VALUES)
    for t, value in enumerate(values):
        label(ax, _LEFT + t * _PITCH + 2.25, 1.2, heading.format(t), size=8, color=GREY)
        box(ax, _LEFT + t * _PITCH, 2.5, 4.5, 3, str(value), colour=BLUE)
    for number, distance in enumerate((4, 2, 1), 1):
        top = 2.5 + number * _DROP
        label(ax, 1, top + 1.5, f"distance = {distance}", ha="left")
        values = [values[t] + values[t ^ distance] for t in range(8 if everyone else distance)]
        for t, value in enumerate(values):
            x = _LEFT + t * _PITCH
            box(ax, x, top, 4.5, 3, str(value), colour=GREEN if distance == 1 else BLUE)
            arrow(ax, (x + 2.25, top - _DROP + 3), (x + 2.25, top), colour=GREY)
            arrow(
                ax, (_LEFT + (t ^ distance) * _PITCH + 2.25, top - _DROP + 3), (x + 2.25, top), colour=ORANGE
            )
    return fig


def running_sum() -> Picture:
    """The online softmax's two numbers, as it goes along a row."""
    x = np.array([1.0, 0.2, 0.8, 3.0, 2.1, 2.8, 1.5, 4.5, 3.9, 2.0])
    places, tops = np.arange(len(x)), np.maximum.accumulate(x)
    earlier = np.array([np.exp(x[:j] - tops[j]).sum() for j in places])
    fig, (above, below) = canvas(height=4.0, nrows=2, sharex=True)
    above.plot(places, x, "o", color=BLUE, label="element")
    above.step(places, tops, where="mid", color=ORANGE, label="maximum so far, m")
    above.set(ylabel="x", ylim=(0, 5))
    above.legend(loc="upper left")
    below.bar(places, earlier, 0.6, color=GREY, label="the earlier terms")
    below.bar(places, np.exp(x - tops), 0.6, bottom=earlier, color=BLUE, label="this element's term")
    for j in (np.flatnonzero(np.diff(tops)) + 1).tolist():
        factor = f"rescaled\n× {np.exp(tops[j - 1] - tops[j]):.2f}"
        label(below, j, earlier[j] + 1.1, factor, va="bottom", color=RED, size=8.5)
    below.set(xlabel="place in the row", ylabel="sum of exp(x − m)", xticks=places, ylim=(0, 3.9))
    below.legend(loc="upper left", ncols=2)
    return figure(
        fig,
        "Ten elements and their running maximum, above the running sum. The sum grows by one term at a "
        "time, and its earlier terms shrink at the two places where the maximum rises.",
    )


def shares() -> Picture:
    """Which thread holds which chunk: of one row, and of four short ones."""
    fig, ax = sketch(68, 23)
    label(ax, 2, 1.5, "One row: LANES = 8, CHUNKS = 2", ha="left", weight="bold")
    _chunks(ax, 3.5, [t % 8 for t in range(16)])
    for load in range(2):
        label(
            ax, 18 + 32 * load, 8, f"chunk {load} of each thread: one coalesced request", color=GREY, size=8.5
        )
    label(
        ax, 2, 13, "Four short rows, side by side in memory: LANES = 2, CHUNKS = 2", ha="left", weight="bold"
    )
    _chunks(ax, 15, [2 * row + t % 2 for row in range(4) for t in range(4)])
    for row in range(4):
        label(ax, 10 + 16 * row, 19.5, f"row {row}", color=GREY, size=8.5)
    ax.vlines([18, 34, 50], 14.3, 20.3, color=GREY, lw=1.5)
    label(ax, 34, 22, "Each box is 16 bytes, and shows the thread that holds them.", size=8.5)
    return figure(
        fig,
        "A row of sixteen chunks is distributed over eight threads in turn, two chunks each. Below it, the "
        "same eight threads hold four short rows, two threads to a row.",
    )


def _chunks(ax: Axes, y: float, threads: list[int]) -> None:
    for place, thread in enumerate(threads):
        box(ax, 2 + 4 * place, y, 4, 3, str(thread), colour=PALETTE[thread], strength=0.4)


def two_launches() -> Picture:
    """A long row, its parts' pairs, and the blocks that merge them."""
    fig, ax = sketch(68, 27)
    label(ax, 1, 7, "first launch:\nreduce a part", ha="left")
    label(ax, 1, 19, "second launch:\nmerge the pairs,\nwrite a tile", ha="left")
    for part in range(4):
        x = 15 + 13 * part
        box(ax, x, 1, 13, 3.5, f"x, part {part}", colour=BLUE)
        arrow(ax, (x + 6.5, 4.5), (x + 6.5, 9.5))
        box(ax, x + 2.5, 9.5, 8, 3.5, rf"$m_{part}$, $\ell_{part}$", colour=ORANGE)
        box(ax, x, 22, 13, 3.5, f"y, tile {part}", colour=GREEN)
        for tile in range(4):
            arrow(ax, (x + 6.5, 13), (18.5 + 13 * tile + 2 * part, 22), colour=GREY)
    return figure(
        fig,
        "In a first launch, four blocks each reduce one part of a long row to a maximum and a sum. In a "
        "second, every block reads all four pairs, and writes one tile of the result.",
    )
