"""Diagrams for the chapter on precision."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from gemmbook.views.charts import captioned, plain_numbers
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, sketch
from gemmbook.views.findings import Observation
from gemmbook.views.style import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, RED, canvas

_FORMATS = {
    "float32": (8, 23),
    "TF32": (8, 10),
    "bfloat16": (8, 7),
    "float16": (5, 10),
    "e5m2": (5, 2),
    "e4m3": (4, 3),
}
_MARKERS = {"ours": "o", "cuBLAS": "s", "unpromoted": "X"}


def formats(value: float) -> Picture:
    """One positive number's bits in each format, lined up at the binary point."""
    fig, ax = sketch(48, 12.6)
    significand, exponent = np.frexp(value)
    for text, x, colour in ("sign", 6.0, GREY), ("exponent", 11, BLUE), ("fraction", 19, GREEN):
        label(ax, x, 0.7, text, color=colour, weight="bold")
    label(ax, 39.5, 0.7, "what is stored", ha="left", weight="bold")
    for row, (name, (wide, fine)) in enumerate(_FORMATS.items()):
        y, whole = 1.7 + 1.8 * row, round(significand * 2 ** (fine + 1))
        bits = f"0{exponent - 2 + 2 ** (wide - 1):0{wide}b}{whole - 2**fine:0{fine}b}"
        label(ax, 0, y + 0.65, name, ha="left")
        for place, bit in enumerate(bits):
            colour = GREY if place == 0 else BLUE if place <= wide else GREEN
            box(ax, 14 - wide + place, y, 1, 1.3, bit, colour=colour, size=8)
        label(ax, 39.5, y + 0.65, f"{whole * 2.0 ** (exponent - fine - 1):.9g}", ha="left")
    widths = "; ".join(f"{name}, {wide} and {fine}" for name, (wide, fine) in _FORMATS.items())
    return figure(
        fig, f"The bits of {value:.6g} in six formats. Their bits of exponent and fraction: {widths}."
    )


def lining_up() -> Picture:
    """Terms of different sizes under an adder of fixed width."""
    fig, ax = sketch(44, 11.5)
    terms = ("the accumulator", 0, 14, GREEN), ("a large product", 3, 8, BLUE), ("a smaller one", 9, 8, BLUE)
    for row, (name, first, length, colour) in enumerate([*terms, ("a small one", 15, 8, BLUE)]):
        label(ax, 9, 3.3 + 1.8 * row, name, ha="right")
        for place in range(first, first + length):
            kept = place < 14
            box(
                ax,
                10 + 1.3 * place,
                2.6 + 1.8 * row,
                1.3,
                1.3,
                "" if kept else "×",
                colour=colour if kept else RED,
            )
    ax.vlines([10, 10 + 1.3 * 14], 1.8, 10, INK, lw=1.2)
    label(ax, 19.1, 1.2, "the adder: 14 bits, from the largest term down")
    label(ax, 34, 10.7, "cut off, and never rounded up", color=RED)
    return figure(
        fig,
        "A sum and three products, lined up under an adder of 14 bits. The large product fits, the smaller "
        "one loses its last three bits, and the small one is lost altogether.",
    )


def halves() -> Picture:
    """A float32's significand as two float16s, and the sizes of the four products."""
    fig, ax = sketch(44, 13)
    box(ax, 1, 1, 24, 1.8, "a: 24 bits", colour=GREEN)
    box(ax, 1, 5, 11, 1.8, "high: 11 bits", colour=BLUE)
    box(ax, 13, 5, 11, 1.8, "low: 11 bits", colour=ORANGE)
    arrow(ax, (6.5, 2.9), (6.5, 4.9))
    arrow(ax, (18.5, 2.9), (18.5, 4.9))
    label(ax, 7, 3.9, "round", ha="left", size=8.5)
    label(ax, 19, 3.9, "round what is left", ha="left", size=8.5)
    label(
        ax,
        13,
        9,
        "high is rounded to nearest, so low may be\nnegative, and its sign is worth one more bit",
        color=GREY,
    )
    sizes = [["1", "2⁻¹¹"], ["2⁻¹¹", "2⁻²²\nleft out"]]
    for i, part in enumerate(["high", "low"]):
        label(ax, 32.5, 4.5 + 5 * i, f"a's\n{part}", ha="right")
        label(ax, 35.5 + 5 * i, 1, f"b's {part}")
        for j in range(2):
            box(ax, 33 + 5 * j, 2 + 5 * i, 5, 5, sizes[i][j], colour=(BLUE, ORANGE, GREY)[i + j], size=10)
    return figure(
        fig,
        "A float32 is split into a high and a low float16. Of the four products of two such numbers, "
        "high times high has size 1, the two mixed ones 2 to the minus 11, and low times low, which is left "
        "out, 2 to the minus 22.",
    )


def growth(errors: Mapping[str, Mapping[str, Mapping[int, float]]]) -> Picture:
    """A panel for each kind of data, and in it a line for each method: its error at each K."""
    fig, axes = canvas(height=3.6, ncols=len(errors), sharey=True)
    for ax, (data, methods) in zip(axes, errors.items(), strict=True):
        for (name, curve), marker in zip(methods.items(), cycle("osD^")):
            ax.loglog(list(curve), list(curve.values()), marker=marker, label=name if ax is axes[0] else None)
        ax.set_xticks(list(curve), [f"{k:,}" for k in curve])
        ax.minorticks_off()
        ax.grid(axis="y")
        ax.set(title=f"{data} data", xlabel="K, the number of terms")
    axes[0].set_ylabel("relative error of C")
    fig.legend(loc="outside lower center", ncols=4)
    ends = (
        f"{data}, {name}: {curve[max(curve)]:.0e}" for data in errors for name, curve in errors[data].items()
    )
    return figure(fig, f"Relative error against K. At the largest K: {'; '.join(ends)}.", varies=True)


def error_against_speed(found: Observation) -> Picture:
    """Every path of the `precision` experiment. Down and to the right is better."""
    paths, flops = found.data["paths"], 2e-9 * found.data["size"] ** 3
    colours = dict(zip(["float32", "split", "TF32", "float16", "bfloat16", "FP8"], PALETTE, strict=False))
    fig, axes = canvas(height=4.4, ncols=2, sharey=True)
    for ax, data in zip(axes, ["normal", "positive"], strict=True):
        for name, path in paths.items():
            precision, who = name.split(", ")
            hollow = {"mfc": "none", "ms": 10} if who == "cuBLAS" else {"ms": 6.5}
            ax.loglog(flops / path["ms"], path[data], _MARKERS[who], color=colours[precision], **hollow)
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        plain_numbers(ax.xaxis)
        ax.grid()
        ax.set(title=f"{data} data", xlabel="TFLOP/s")
    axes[0].set_ylabel("relative error against float64")
    keys = [Line2D([], [], color=colour, lw=5, label=name) for name, colour in colours.items()]
    keys += [
        Line2D([], [], ls="", marker=m, color=INK, mfc="none" if m == "s" else INK, label=who)
        for who, m in _MARKERS.items()
    ]
    fig.legend(handles=keys, loc="outside right upper")
    words = "; ".join(
        f"{name}: {flops / p['ms']:.0f} TFLOP/s, {p['normal']:.1e} and {p['positive']:.1e}"
        for name, p in paths.items()
    )
    return captioned(fig, f"Speed, and error on normal and on positive data. {words}.", found.caption)
