"""Diagrams for a mixture of experts: the rows on their way through it, and the tiles that cover them."""

from collections.abc import Sequence

import numpy as np

from gemmbook.plan.operands import round_up
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, sketch
from gemmbook.views.style import GREY, PALETTE, RED

_COLOURS = PALETTE[0], PALETTE[1], PALETTE[4], PALETTE[2]


def routing() -> Picture:
    """Four tokens, each sent to two of four experts."""
    fig, ax = sketch(78, 29)
    chosen = np.array([[0, 3], [3, 1], [0, 3], [3, 0]])
    order, pitch, top = np.argsort(chosen.ravel(), kind="stable"), 2.8, 4.5
    for x, title in (7, "tokens"), (32, "a: sorted rows"), (45.5, "offsets"), (58, "b: weights"), (72.5, "c"):
        label(ax, x, 1.8, title, weight="bold")
    for token, experts in enumerate(chosen):
        text = f"token {token}\nexperts {experts[0]} and {experts[1]}"
        box(ax, 0, top + 0.4 + 2 * pitch * token, 14, 4.4, text, size=8)
    for row, place in enumerate(order):
        y, colour = top + pitch * row, _COLOURS[chosen.flat[place]]
        arrow(ax, (14.2, top + 2.6 + 2 * pitch * (place // 2)), (25.8, y + 1.2), colour=colour)
        box(ax, 26, y, 12, 2.4, f"token {place // 2}", colour=colour, size=8)
        box(ax, 68, y, 9, 2.4, f"row {row}", colour=colour, size=8)
    ends = np.bincount(chosen.ravel()).cumsum()
    for expert, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if end > start:
            height = pitch * (end - start) - 0.4
            box(ax, 52, top + pitch * start, 12, height, f"× b[{expert}]", colour=_COLOURS[expert], size=8)
            y, same = top + pitch * end - 0.2, ", ".join(map(str, ends[ends == end]))
            ax.plot([26, 42.5], [y, y], color=GREY, lw=0.8, ls=":")
            label(ax, 45.5, y, same)
    return figure(
        fig,
        "Four tokens each choose two of four experts. Their eight rows are sorted by expert: three for "
        "expert 0, one for expert 1, none for expert 2 and four for expert 3, so the offsets are 3, 4, 4 and "
        "8. Each run of rows is multiplied by its expert's weights.",
    )


def padding(loads: Sequence[int], heights: Sequence[int]) -> Picture:
    """Each group's rows, and the rows that are multiplied for nothing if it is rounded up to each height."""
    totals = [sum(round_up(load, height) for load in loads) for height in heights]
    fig, ax = sketch(78, 9.5 * len(heights) + 2)
    scale = 77 / max(totals)
    for line, (height, total) in enumerate(zip(heights, totals, strict=True)):
        x, y = 0.5, 3 + 9.5 * line
        title = f"in multiples of {height}: {total} rows, of which {total - sum(loads)} are padding"
        label(ax, x, y - 1.5, title, ha="left", weight="bold")
        for load in filter(None, loads):
            box(ax, x, y, load * scale, 3.4, colour=PALETTE[0])
            label(ax, x + load * scale / 2, y + 4.7, str(load), size=8.5)
            box(ax, x + load * scale, y, -load % height * scale, 3.4, colour=RED, strength=0.15)
            x += round_up(load, height) * scale
    key = "Blue is a group, with its number of rows below it. Orange is padding."
    label(ax, 0.5, 9.5 * len(heights) + 1, key, ha="left")
    each = " and ".join(f"{total} rows in multiples of {h}" for h, total in zip(heights, totals, strict=True))
    return figure(fig, f"The groups' {sum(loads)} rows in blue, and padding in orange. They take {each}.")
