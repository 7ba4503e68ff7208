"""Pictures for the chapter on Llama."""

import numpy as np

from gemmbook.views.diagrams.timeline import LOAD, MULTIPLY, Spell, timelines
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, sketch
from gemmbook.views.style import BLUE, GREEN, GREY, ORANGE, PALE, PURPLE, canvas


def rotation() -> Picture:
    """Three of a head's pairs, at the first few positions."""
    fig, axes = canvas(height=2.9, ncols=3, sharey=True)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 99))
    for ax, pair in zip(axes, (0, 2, 5), strict=True):
        frequency = 10000 ** (-pair / 32)
        ax.plot(circle.real, circle.imag, color=PALE)
        for position, point in enumerate(np.exp(1j * frequency * np.arange(5))):
            arrow(ax, (0, 0), (point.real, point.imag), colour=BLUE if position else GREY)
            label(ax, 1.2 * point.real, 1.2 * point.imag, str(position), size=8.5)
        ax.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), aspect="equal", xticks=(-1, 0, 1), yticks=(-1, 0, 1))
        ax.set(
            title=f"Pair {pair}: {frequency:.2f} radians",
            xlabel=f"element {pair}",
            ylabel=f"element {pair + 32}",
        )
    return figure(
        fig,
        "Three pairs of a head of width 64, each drawn as an arrow at positions 0 to 4. Pair 0 turns "
        "by a radian for each position, pair 2 by about half of one, and pair 5 by about a quarter.",
    )


def fusion() -> Picture:
    """A layer's eleven launches, above the five that do the same for one token."""
    fig, ax = sketch(48, 11.5)
    groups = {
        "qkv": [("norm", PURPLE), ("qkv", BLUE), ("rope\nk", GREEN), ("copy\nv", GREEN), ("rope\nq", GREEN)],
        "attention": [("atten-\ntion", ORANGE)],
        "project": [("project\n+ x", BLUE)],
        "gate and up": [("norm", PURPLE), ("gate,\nup", BLUE), ("swiglu", GREEN)],
        "down": [("down\n+ x", BLUE)],
    }
    label(ax, 0.2, 0.7, "One launch for each op", ha="left", weight="bold")
    label(ax, 0.2, 6.7, "Fused", ha="left", weight="bold")
    x = 0.2
    for name, ops in groups.items():
        colour = ORANGE if len(ops) == 1 and ops[0][1] == ORANGE else BLUE
        box(ax, x, 7.7, 4.35 * len(ops) - 0.35, 3.2, name, colour=colour, size=8)
        arrow(ax, (x + 2.175 * len(ops) - 0.175, 5.1), (x + 2.175 * len(ops) - 0.175, 7.4), colour=GREY)
        for text, colour in ops:
            box(ax, x, 1.7, 4, 3.2, text, colour=colour, size=8)
            x += 4.35
    return figure(
        fig,
        "A layer's eleven launches become five. The norm, the qkv product, two rotations and a copy "
        "become one. So do the second norm, the gate and up product, and swiglu. The other three stay.",
    )


def early_start() -> Picture:
    def fetch(start: float, length: float) -> Spell:
        return Spell(start, length, "fetch weights", LOAD)

    def finish(start: float) -> Spell:
        return Spell(start, 1.4, "finish", MULTIPLY)

    def kernel(start: float) -> list[Spell]:
        return [Spell(start, 1, "start", GREY), fetch(start + 1, 4), finish(start + 5)]

    def early(start: float, released: float) -> list[Spell]:
        first = [Spell(start, 1, "start", GREY), Spell(start + 1, 2, "first weights", LOAD)]
        return [*first, Spell(released, 2, "the rest", LOAD), finish(released + 2)]

    names = "kernel 1", "kernel 2", "kernel 3"
    return timelines(
        {
            "Each kernel starts when the last has ended": dict(
                zip(names, map(kernel, (0, 6.4, 12.8)), strict=True)
            ),
            "Each kernel starts early": dict(
                zip(names, (kernel(0), early(3.4, 6.4), early(6.8, 9.8)), strict=True)
            ),
        },
        "Three kernels in turn. Above, memory is idle while each one starts and while it finishes. Below, "
        "each fetches its first weights while the one before it finishes, so memory is almost always busy.",
    )
