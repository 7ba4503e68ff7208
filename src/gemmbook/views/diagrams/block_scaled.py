"""Diagrams for the chapter on 4-bit and block-scaled formats."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gemmbook.ops.quantize.formats import E2M1, FORMATS
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, matrix, sketch
from gemmbook.views.style import (
    BLUE,
    COLOUR_A,
    COLOUR_B,
    COLOUR_C,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    canvas,
)

_QUARTERS = BLUE, ORANGE, GREEN, PURPLE


def _bits(ax: Axes, x: float, y: float, sign: str, exponent: str, fraction: str, side: float = 1.2) -> None:
    """A number's fields, in the colours that the chapter on precision gives them."""
    colours = [GREY] * len(sign) + [BLUE] * len(exponent) + [GREEN] * len(fraction)
    for place, (bit, colour) in enumerate(zip(sign + exponent + fraction, colours, strict=True)):
        box(ax, x + side * place, y, side, 1.25 * side, bit, colour=colour, size=8.5)


def e2m1() -> Picture:
    """Each positive code's bits and meaning, and where the values lie beside those of an integer."""
    fig, ax = sketch(52, 19)
    values = np.arange(8, dtype=np.uint8).view(E2M1).astype(float)
    for text, x, colour in ("sign", 1, GREY), ("exponent", 4.6, BLUE), ("fraction", 10.6, GREEN):
        label(ax, x, 0.7, text, color=colour, weight="bold", ha="left")
    for code, value in enumerate(values):
        x, (exponent, fraction) = 1 + 6.4 * code, divmod(code, 2)
        _bits(ax, x, 2, "0", f"{exponent:02b}", str(fraction))
        label(ax, x + 2.4, 4.7, f"{min(exponent, 1)}.{5 * fraction} × {2 ** max(exponent - 1, 0)}", size=8.5)
        label(ax, x + 2.4, 6.3, f"{value:g}", weight="bold", size=11)
    rows = ("E2M1", values, BLUE), ("an integer,\nscaled to fit", np.arange(8) * 6 / 7, GREY)
    for y, (name, places, colour) in zip((11, 15.5), rows, strict=True):
        ax.hlines(y, 10, 50, colour, lw=1)
        ax.plot(10 + places * 40 / 6, [y] * 8, "o", color=colour, markersize=6)
        label(ax, 8, y, name, ha="right")
        for place in places:
            label(ax, 10 + place * 40 / 6, y + 1.4, f"{place:.2g}", size=8.5)
    return figure(
        fig,
        "The eight E2M1 codes with a sign of 0 stand for 0, 0.5, 1, 1.5, 2, 3, 4 and 6. On a number line "
        "they crowd near zero, where those of a scaled integer are evenly spaced.",
    )


def outlier(row: np.ndarray, rounded: Mapping[str, tuple[int, np.ndarray]]) -> Picture:
    """A row before and after rounding, for each size of block. The outlier runs off the top."""
    fig, axes = canvas(height=1.75 * len(rounded) + 0.5, nrows=len(rounded), sharex=True)
    k, top, lost = np.arange(len(row)), 4.2, []
    for ax, (name, (block, values)) in zip(axes, rounded.items(), strict=True):
        is_lost = values == 0
        ax.bar(k, row.clip(-top, top), 0.7, color=GREY, alpha=0.35, label="the value")
        ax.plot(
            k[~is_lost], values[~is_lost].clip(-top, top), "o", color=BLUE, markersize=3.5, label="rounded"
        )
        ax.plot(k[is_lost], values[is_lost], "x", color=RED, markersize=4.5, label="rounded to zero")
        ax.vlines(np.arange(block, len(row), block) - 0.5, -top, top, INK, lw=0.8, linestyles="dashed")
        ax.annotate(f"{row.max():g} ↑", (row.argmax() - 0.8, top - 0.3), ha="right", va="center", size=8.5)
        ax.set(title=name, ylabel="value", ylim=(-top, top + 0.3), xlim=(-1, len(row)))
        lost.append(f"{name}: {is_lost.sum()} are rounded to zero")
    axes[-1].set(xlabel="k", xticks=range(0, len(row), 16))
    fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
    return figure(fig, f"A row of {len(row)} values with one outlier, rounded to E2M1. {'. '.join(lost)}.")


def scale_types() -> Picture:
    """One wanted scale, as each of the two types stores it."""
    fig, ax = sketch(52, 7.4)
    label(ax, 1, 0.7, "A block whose largest value is 2.1 wants a scale of 2.1 / 6 = 0.35", ha="left")
    rows = (
        ("E8M0", ("", "01111110", ""), "$2^{126 - 127}$ = 0.5", "4.2"),
        ("E4M3", ("0", "0101", "011"), r"$1.375 \times 2^{5 - 7}$ = 0.344", "6.1"),
    )
    for y, (name, fields, meaning, largest) in zip((2.2, 4.8), rows, strict=True):
        label(ax, 1, y + 0.8, name, ha="left", weight="bold")
        _bits(ax, 6, y, *fields, side=1.3)
        label(ax, 18, y + 0.8, meaning, ha="left")
        label(ax, 34, y + 0.8, f"2.1 is {largest} times this scale", ha="left")
    return figure(
        fig,
        "A wanted scale of 0.35. E8M0 has eight bits of exponent, and rounds it up to 0.5. E4M3 has a sign, "
        "four bits of exponent and three of fraction, and rounds it to 0.344.",
    )


def by_magnitude(errors: Mapping[str, Mapping[float, float]]) -> Picture:
    """The error of each way to store scales, against the size of the data."""
    fig, ax = canvas(height=3.1)
    for (name, curve), style in zip(errors.items(), ("o-", "s-", "^--"), strict=False):
        ax.plot(list(curve), [100 * error for error in curve.values()], style, label=name, markersize=3.5)
    ax.set(xscale="log", xlabel="standard deviation of the data", ylabel="relative error, %", ylim=(0, 40))
    ax.grid(axis="y")
    fig.legend(loc="outside upper center", ncols=len(errors))
    ranges = "; ".join(
        f"{name}, {min(c.values()):.0%} to {max(c.values()):.0%}" for name, c in errors.items()
    )
    return figure(fig, f"Relative error against the size of the data: {ranges}.")


def formats() -> Picture:
    """The bytes of 32 values in each format, to one scale."""
    fig, ax = sketch(52, 13.4)
    for row, format in enumerate(FORMATS.values()):
        y, x, width = 2 + 4 * row, 7.0, format.bits / 8
        label(ax, 0.5, y + 0.8, format.name.upper(), ha="left", weight="bold")
        for _ in range(32 // format.block):
            for value in range(format.block):
                box(ax, x + value * width, y, width, 1.6, colour=COLOUR_A)
            kind = "E2M1" if format.bits == 4 else "E4M3"
            label(
                ax, x + format.block_bytes / 2, y - 0.8, f"{format.block} × {kind}", size=8.5, color=COLOUR_A
            )
            x += format.block_bytes + 0.4
            box(ax, x, y, 1, 1.6, colour=PURPLE, strength=0.8)
            label(ax, x + 0.5, y - 0.8, "E4M3" if format.has_tensor_scale else "E8M0", size=8.5, color=PURPLE)
            x += 2.2
        if format.has_tensor_scale:
            label(ax, x, y + 0.8, "and one float32\nfor the matrix", ha="left", size=8.5)
        label(ax, 52, y + 0.8, f"{format.bits + 8 / format.block:g} bits a value", ha="right")
    return figure(
        fig,
        "32 values in each format. MXFP8 has 32 bytes of E4M3 and an E8M0 scale. MXFP4 has 16 bytes of E2M1 "
        "and an E8M0 scale. NVFP4 has two blocks of 8 bytes, each with an E4M3 scale.",
    )


def scale_path() -> Picture:
    """A tile of scales by row, as it is stored, and in tensor memory."""
    fig, ax = sketch(60, 31)
    label(ax, 7.5, 1.3, "The scales, by row", weight="bold")
    label(ax, 28, 1.3, "The tile, in global\nand shared memory", weight="bold")
    label(ax, 51, 1.3, "Tensor memory", weight="bold")
    for quarter, colour in enumerate(_QUARTERS):
        y, rows = 4 + 6 * quarter, f"{32 * quarter}–{32 * quarter + 31}"
        box(ax, 6, y, 3, 6, colour=colour)
        label(ax, 5.4, y + 3, f"rows\n{rows}", ha="right", size=8.5)
        box(ax, 22 + 3 * quarter, 13, 3, 6, colour=colour)
        for column, other in enumerate(_QUARTERS):
            box(ax, 43 + 3 * column, y, 3, 6, colour=other, strength=0.6 if column == quarter else 0.15)
        label(ax, 55.5, y + 3, f"lanes\n{rows}", ha="left", size=8.5)
        arrow(ax, (34.5, 16), (42.5, y + 3))
    for x, y in (6, 10), (25, 13), *((46, 4 + 6 * quarter) for quarter in range(4)):
        box(ax, x, y + 1, 3, 0.5, colour=INK, strength=1)
    label(ax, 9.5, 11.25, "row 37", ha="left", size=8.5)
    arrow(ax, (11, 16), (20.5, 16), "quantize")
    label(ax, 36.5, 6, "tcgen05.cp", size=8.5)
    label(ax, 7.5, 29.2, "4 bytes", size=8.5, color=GREY)
    label(ax, 28, 20.2, "32 rows of 16 bytes", size=8.5, color=GREY)
    label(ax, 49, 29.2, "4 columns", size=8.5, color=GREY)
    return figure(
        fig,
        "128 rows of four scales are cut into four quarters, which are stored side by side as 32 rows of 16 "
        "bytes. tcgen05.cp copies that to each quarter of tensor memory's lanes, as four columns. Row 37 "
        "ends in column 1 of lanes 5, 37, 69 and 101.",
    )


def instruction() -> Picture:
    """What one NVFP4 instruction reads for one element of the result."""
    fig, ax = sketch(60, 33)
    a = matrix(ax, 14, 19, 12, 12, "A: 128 × 64", colour=COLOUR_A, grid=0, col_label="shared memory")
    of_a = matrix(ax, 5, 19, 12, 4, "A's scales", colour=PURPLE, grid=0, col_label="tensor memory")
    b = matrix(ax, 29, 3, 12, 18, "B: 64 × N", colour=COLOUR_B, grid=0, row_label="shared\nmemory")
    of_b = matrix(ax, 50, 3, 12, 8, "B's scales", colour=PURPLE, grid=0, col_label="tensor memory")
    c = matrix(
        ax, 29, 19, 12, 18, "accumulators: 128 × N", colour=COLOUR_C, grid=0, col_label="tensor memory"
    )
    for block in range(4):
        shade: dict[str, Any] = {"strength": 0.25 + 0.2 * block, "size": 7.5}
        a.tile(4, 3 * block, 1.3, 3, "16", **shade)
        of_a.tile(4, block, 1.3, 1, **shade)
        b.tile(3 * block, 7, 3, 1.6, "16", **shade)
        of_b.tile(3 * block + 1, 3, 1, 1.6, **shade)
    c.tile(4, 7, 1.3, 1.6, strength=0.9)
    label(ax, 11.5, 23.65, "×", size=12)
    label(ax, 48.5, 9, "×", size=12)
    label(ax, 4.5, 23.65, "row $i$", ha="right", size=8.5)
    label(ax, 38.2, 13.5, "column $j$", ha="left", size=8.5)
    label(ax, 11, 9, "Four sums of 16 products.\nEach is multiplied by\none scale of A's\nand one of B's.")
    return figure(
        fig,
        "For one element of the result, the instruction reads four blocks of 16 values from a row of A and "
        "from a column of B in shared memory, and four scales for each from tensor memory.",
    )
