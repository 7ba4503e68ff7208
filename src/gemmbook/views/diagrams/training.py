"""The pictures of "Training"."""

from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Rectangle

from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, sketch
from gemmbook.views.style import BLUE, GREEN, GREY, INK, ORANGE, PALE, PURPLE, canvas, tint

_TILES = 5


def both_ways() -> Picture:
    fig, ax = sketch(68, 22)
    label(ax, 0.5, 3.5, "forward", ha="left", weight="bold")
    label(ax, 0.5, 14.5, "backward", ha="left", weight="bold")
    steps = [
        ("$S = c\\,QK^T$", "$dQ = c\\;dS\\,K$\n$dK = c\\;dS^T Q$", "$Q$, $K$", GREEN),
        ("$P$ = softmax($S$)", r"$dS = P\,(dP - \delta)$", "$P$", ORANGE),
        ("$O = PV$", "$dV = P^T dO$\n$dP = dO\\,V^T$", "$P$, $V$", GREEN),
    ]
    for n, (forward, backward, needed, colour) in enumerate(steps):
        x = 10 + 19 * n
        box(ax, x, 1, 14, 5, forward, colour=BLUE, size=10)
        box(ax, x, 11, 14, 7, backward, colour=colour, size=10)
        arrow(ax, (x + 7, 6), (x + 7, 11), colour=GREY)
        label(ax, x + 7.8, 8.5, needed, ha="left", color=GREY)
        arrow(ax, (x + 14, 3.5), (x + 19, 3.5), f"${'SPO'[n]}$")
        arrow(ax, (x + 19, 14.5), (x + 14, 14.5), f"$d{'SPO'[n]}$")
    label(ax, 34, 21, "The grey arrows show what each backward step needs from the forward pass.")
    return figure(
        fig,
        "The forward pass runs from left to right, through the scores, the softmax and the result. The "
        "backward pass returns through the same three steps, and two of them need the weights P.",
    )


def embedding_gradient() -> Picture:
    tokens, colours = [2, 0, 2, 3, 0, 2], [BLUE, PURPLE, ORANGE, GREEN]
    fig, ax = sketch(68, 21)
    label(ax, 0.5, 3.5, "the text, and\neach place's $dy$", ha="left")
    label(ax, 0.5, 17, "the table's\ngradient", ha="left")
    for place, token in enumerate(tokens):
        x = 13 + 9.2 * place
        box(ax, x, 1, 8.4, 5, f"token {token}\n$dy_{place}$", colour=colours[token])
        arrow(ax, (x + 4.2, 6), (17.5 + 13.8 * token + 0.8 * place, 14.5), colour=colours[token])
    for row, colour in enumerate(colours):
        terms = " + ".join(f"dy_{place}" for place, token in enumerate(tokens) if token == row)
        box(ax, 13 + 13.8 * row, 14.5, 13, 5, f"row {row}\n${terms or 0}$", colour=colour)
    return figure(
        fig,
        "A text of six tokens, and a table of four rows. Token 2 stands in three places, so its row gets the "
        "sum of three gradients. Token 1 is not in the text, so its row gets zero.",
    )


def two_passes() -> Picture:
    fig, both = canvas(height=3.5, ncols=2)
    titles = "A block keeps keys, and sums dK and dV", "A block keeps queries, and sums dQ"
    for axes, title, colour, of_keys in zip(both, titles, (BLUE, ORANGE), (True, False), strict=True):
        for x, y in np.ndindex(_TILES, _TILES):
            fill = tint(colour, 0.5) if (x if of_keys else y) == 1 else PALE
            axes.add_patch(Rectangle((x, y), 1, 1, facecolor=fill, edgecolor="white", linewidth=2))
        end = (1.5, _TILES - 0.4) if of_keys else (_TILES - 0.4, 1.5)
        start = (1.5, 0.4) if of_keys else (0.4, 1.5)
        axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": INK, "linewidth": 1.5})
        axes.set(xlim=(0, _TILES), ylim=(_TILES, 0), xticks=[], yticks=[], aspect="equal")
        axes.set(title=title, xlabel="Keys", ylabel="Queries")
        axes.spines[:].set_visible(False)
    return figure(
        fig,
        "The matrix of scores, in tiles, twice. In the first pass a block walks down one column of tiles, "
        "and sums dK and dV. In the second it walks along one row, and sums dQ.",
    )


def losses(pairs: Sequence[tuple[float, float]]) -> Picture:
    """Each step's loss on our kernels, and on PyTorch's."""
    fig, axes = canvas(height=3.0)
    steps, (ours, theirs) = np.arange(1, len(pairs) + 1), np.transpose(pairs)
    axes.plot(steps, theirs, color=ORANGE, label="PyTorch, in float64")
    axes.plot(steps, ours, "o", color=BLUE, label="Our kernels, in float32")
    axes.set(xlabel="Step", ylabel="Loss", ylim=(0, None), xticks=steps[1::2])
    axes.legend()
    return figure(fig, "The loss falls step by step. Our kernels' points lie on PyTorch's curve throughout.")
