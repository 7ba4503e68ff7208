"""Diagrams for the chapter on awkward shapes: unaligned rows, waves, splits, swaps and the sweep."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from gemmbook.measure.experiments.sweep import summary
from gemmbook.plan.operands import ceil_div
from gemmbook.views.charts import captioned, notice, plain_numbers
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, matrix, sketch
from gemmbook.views.findings import Observation
from gemmbook.views.measurements import Measurements
from gemmbook.views.style import (
    BLUE,
    COLOUR_A,
    COLOUR_B,
    COLOUR_C,
    GREY,
    INK,
    PALE,
    PALETTE,
    RED,
    canvas,
    tint,
)


def row_starts() -> Picture:
    """Four rows of 16-bit elements laid end to end, against the 16-byte boundaries."""
    fig, ax = sketch(78, 17)
    left, rows = 13, 4
    layouts = {"16 columns": (16, 16), "13 columns": (13, 13), "13, packed": (13, 16)}
    for line, (name, (length, pitch)) in enumerate(layouts.items()):
        y = 1 + 4.5 * line
        label(ax, 0, y + 1.3, name, ha="left", weight="bold")
        for row in range(rows):
            x = left + row * pitch
            colour = RED if row * pitch % 8 else BLUE
            box(ax, x, y, length, 2.6, f"row {row}, at byte {2 * row * pitch}", colour=colour, size=7.5)
            if pitch > length:
                box(ax, x + length, y, pitch - length, 2.6, "0", strength=0.1, size=7.5)
    for element in range(0, 16 * rows + 1, 8):
        ax.plot([left + element] * 2, [0, 13.6], color=GREY, lw=0.6, zorder=0)
        label(ax, left + element, 14.4, str(2 * element), size=8, color=GREY)
    label(ax, left + 32, 16.2, "address in bytes; the grey lines are 16 bytes apart", size=8.5, color=GREY)
    return figure(
        fig,
        "Three matrices as they lie in memory. With 16 columns every row starts on a 16-byte boundary. With "
        "13, rows 1 to 3 start between boundaries. Packing adds three zeros to each row, and all start on "
        "boundaries again.",
    )


def waves(tiles: Mapping[int, int], multiprocessors: int) -> Picture:
    """Which multiprocessors are at work when. `tiles` gives the number of tiles for each width."""
    ends = {width: width * ceil_div(count, multiprocessors) for width, count in tiles.items()}
    fig, axes = canvas(height=2.7, ncols=len(tiles), sharey=True, squeeze=False)
    colours = ListedColormap([PALE, tint(BLUE, 0.8), tint(BLUE, 0.5)])
    for ax, (width, count) in zip(axes.flat, tiles.items(), strict=True):
        number = np.arange(ends[width] // width * multiprocessors).reshape(-1, multiprocessors).T
        shade = np.where(number < count, 1 + number // multiprocessors % 2, 0)
        extent = 0, ends[width], multiprocessors, 0
        ax.imshow(shade, colours, vmin=0, vmax=2, extent=extent, aspect="auto", interpolation="nearest")
        ax.axvline(ends[width], color=INK, lw=1.2)
        ax.set(xlim=(0, 1.03 * max(ends.values())), xticks=range(0, ends[width] + 1, width))
        ax.set(title=f"{count} tiles of 128×{width}", xlabel="time, as waves × width")
    axes.flat[0].set(ylabel="SM (grey when idle)", yticks=[0, multiprocessors])
    each = (f"{count} tiles {width} wide end at {ends[width]}" for width, count in tiles.items())
    return figure(fig, f"Waves of tiles on {multiprocessors} SMs, with idle SMs in grey: {'; '.join(each)}.")


def staircase(speeds: Measurements, edges: Sequence[int]) -> Picture:
    """Time against N for each kernel and the baseline, with a rule at each predicted step."""
    rows = [row for row in speeds.rows if row.ms]
    if not rows:
        return notice(speeds.caption)
    fig, ax = canvas(height=3.7)
    baseline = {row.shape[1]: 1000 * row.baseline_ms for row in rows}
    ax.plot(list(baseline), list(baseline.values()), "--", color=GREY, label=rows[0].baseline)
    stale = {row.kernel for row in rows if row.stale}
    for name, marker in zip(dict.fromkeys(row.kernel for row in rows), "osD^", strict=False):
        line = {row.shape[1]: 1000 * row.ms for row in rows if row.ms and row.kernel == name}
        ax.plot(list(line), list(line.values()), marker=marker, label=name + " *" * (name in stale))
    ax.vlines(edges, 0, 1, transform=ax.get_xaxis_transform(), color=INK, lw=0.8, ls=":", label="a full wave")
    m, _, k = rows[0].shape
    ax.set(ylim=0, xlabel="N", ylabel="time in µs (lower is better)", title=f"{m}×N×{k}, {rows[0].dtype}")
    ax.grid(axis="y")
    ax.legend(loc="upper left", bbox_to_anchor=(0.16, 1))
    return captioned(fig, "The time of a product as N grows, for each kernel and for cuBLAS.", speeds.caption)


def split_k() -> Picture:
    """One tile of C, shared among four blocks."""
    fig, ax = sketch(70, 24)
    a = matrix(ax, 2, 9, 6, 20, "A", colour=COLOUR_A, grid=0, row_label="M", col_label="K")
    label(ax, 24, 12, "×", size=13)
    b = matrix(ax, 28, 2, 20, 6, "B", colour=COLOUR_B, grid=0, col_label="N")
    c = matrix(ax, 62, 9, 6, 6, "C", colour=COLOUR_C, grid=3)
    c.tile(0, 0, 3, 3)
    label(ax, 46.5, 0.9, "partial sums", weight="bold")
    for part, colour in enumerate((PALETTE[0], *PALETTE[3:5], PALETTE[7])):
        name = str(part)
        a.tile(0, 5 * part, 3, 5, name, colour=colour)
        b.tile(5 * part, 0, 5, 3, name, colour=colour)
        y = 4.5 + 5 * part
        arrow(ax, (35, y), (44, y), f"block {part}")
        box(ax, 45, y - 1.5, 3, 3, name, colour=colour, strength=0.55, size=8)
        arrow(ax, (49, y), (61.5, 9.9 + 0.4 * part))
    label(ax, 57, 18, "finish\nadds them", size=8.5)
    return figure(
        fig,
        "A strip of A and a strip of B are each cut into four parts along K. Four blocks multiply one pair "
        "of parts each, into four tiles of partial sums, and a second kernel adds those into one tile of C.",
    )


def swapped(rows: int, heights: Sequence[int]) -> Picture:
    """A result of so many rows, under tiles whose height is wgmma's M, and then its N."""
    fig, ax = sketch(78, 27)
    scale, titles = 0.075, ("wgmma's M lies down C", "swapped: wgmma's N lies down C")
    spare = [ceil_div(rows, height) * height - rows for height in heights]
    for x, height, title, wasted in zip((7, 46), heights, titles, spare, strict=True):
        label(ax, x + 14.4, 1, title, weight="bold")
        box(ax, x, 3, 28.8, rows * scale, colour=COLOUR_C)
        box(ax, x, 3 + rows * scale, 28.8, wasted * scale, colour=RED, strength=0.4)
        for top in range(0, rows, height):
            for column in range(3):
                ax.add_patch(
                    Rectangle((x + 9.6 * column, 3 + top * scale), 9.6, height * scale, fc="none", ec=INK)
                )
            label(ax, x - 0.8, 3 + (top + height / 2) * scale, f"{height}\nrows", ha="right", size=8.5)
        label(ax, x + 14.4, 4.6 + (rows + wasted) * scale, f"{wasted} rows past the edge", color=RED)
    return figure(
        fig,
        f"A result with {rows} rows. Tiles {heights[0]} high overhang it by {spare[0]} rows. With the "
        f"operands swapped, tiles can be {heights[1]} high, and overhang it by {spare[1]}.",
    )


def sweep(found: Observation) -> Picture:
    """A dot for each shape's speed over cuBLAS's, and a bar for its group's geometric mean."""
    groups = summary(found.data)
    fig, ax = canvas(height=1.3 + 0.36 * len(groups))
    for line, (name, mean, *_) in enumerate(groups):
        ratios = [row["auto"] for row in found.data["groups"][name]]
        jitter = np.linspace(-0.25, 0.25, len(ratios))
        ax.scatter(ratios, line + jitter, 9, BLUE, alpha=0.6, lw=0, label="a shape" if line == 0 else None)
        ax.vlines(
            mean, line - 0.38, line + 0.38, color=INK, lw=2, label="geometric mean" if line == 0 else None
        )
    ax.axvline(1, color=GREY, lw=0.8, ls=":")
    ax.set(xscale="log", xlabel="speed, as a multiple of cuBLAS's", ylim=(len(groups) - 0.4, -0.6))
    ax.set_xticks([0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4])
    plain_numbers(ax.xaxis)
    ax.set_yticks(range(len(groups)), [name for name, *_ in groups])
    ax.legend(loc="upper right")
    each = "; ".join(f"{name}: mean {mean:.2f}, worst {worst:.2f}" for name, mean, worst, _ in groups)
    return captioned(fig, f"Speed over cuBLAS on shapes that were held out. {each}.", found.caption)
