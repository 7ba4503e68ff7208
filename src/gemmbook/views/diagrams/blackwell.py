"""Diagrams for the chapter on Blackwell: tensor memory, the three roles, and pairs of blocks."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from matplotlib.colors import ListedColormap

from gemmbook.views.diagrams.timeline import LOAD, MULTIPLY, STORE, Schedule, spells, timelines
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, matrix, sketch
from gemmbook.views.style import (
    COLOUR_A,
    COLOUR_B,
    COLOUR_C,
    GREEN,
    GREY,
    PALETTE,
    PURPLE,
    SKY,
    canvas,
    tint,
)

# An instruction descriptor's fields: name, lowest bit, width, and what a value means.
_FIELDS = (
    ("M", 24, 5, lambda value: f"{value} × 16 = {16 * value}"),
    ("N", 17, 6, lambda value: f"{value} × 8 = {8 * value}"),
    ("MN-major", 15, 2, lambda value: ("neither", "A", "B", "both")[value]),
    ("B", 10, 3, lambda value: ("float16", "bfloat16")[value]),
    ("A", 7, 3, lambda value: ("float16", "bfloat16")[value]),
    ("C", 4, 2, lambda value: ("float16", "float32")[value]),
)


def accumulators() -> Picture:
    """Where the accumulators are kept during the main loop, on Hopper and on Blackwell."""
    fig, ax = sketch(66, 15)
    for y, name in (1.5, "Hopper"), (9.5, "Blackwell"):
        label(ax, 0, y + 2.25, name, ha="left", weight="bold")
        box(ax, 8, y, 8, 4.5, "shared\nmemory", colour=SKY)
        box(ax, 22, y, 8, 4.5, "tensor\ncores", colour=GREEN)
        box(ax, 57, y, 8, 4.5, "registers", colour=PURPLE)
        arrow(ax, (16, y + 2.25), (22, y + 2.25), "A and B")
        end = 57 if name == "Hopper" else 39
        arrow(ax, (30, y + 1.5), (end, y + 1.5), "every step")
        arrow(ax, (end, y + 3), (30, y + 3))
    box(ax, 39, 9.5, 8, 4.5, "tensor\nmemory", colour=MULTIPLY)
    arrow(ax, (47, 11.75), (57, 11.75), "once a tile")
    return figure(
        fig,
        "On Hopper the tensor cores update accumulators in registers at every step. On Blackwell they update "
        "tensor memory, and the accumulators go to registers only once for each tile.",
    )


def tensor_memory() -> Picture:
    """Tensor memory's lanes and columns, one allocation, and the lanes that each warp can reach."""
    fig, ax = sketch(70, 19)
    whole = matrix(ax, 7, 3, 128, 512, cell=0.1, grid=0)
    for warp in range(4):
        whole.tile(32 * warp, 0, 32, 256, colour=COLOUR_C, strength=0.2 + 0.15 * (warp % 2))
        rows = f"rows {32 * warp} to {32 * warp + 31} of the tile"
        label(ax, *whole.at(32 * warp + 16, 128), rows, size=8.5)
        label(ax, *whole.at(32 * warp + 16, 522), f"warps {warp}, {warp + 4}, …", ha="left", size=8.5)
        label(ax, *whole.at(32 * warp, -6), str(32 * warp), ha="right", size=8, color=GREY)
        ax.hlines(whole.at(32 * warp, 0)[1], 7, 68, color=GREY, lw=0.5, ls="dotted")
    for column in range(0, 513, 128):
        label(ax, *whole.at(138, column), str(column), size=8, color=GREY)
    label(ax, *whole.at(-12, 128), "256 columns, allocated", weight="bold")
    label(ax, *whole.at(-12, 384), "free", weight="bold")
    label(ax, *whole.at(-12, 522), "reached by", ha="left", weight="bold")
    label(ax, *whole.at(64, -50), "lane", rotation=90, color=GREY)
    label(ax, *whole.at(154, 256), "column", color=GREY)
    return figure(
        fig,
        "Tensor memory has 128 lanes of 512 columns. A tile of 128 by 256 takes half of the columns in every "
        "lane. Warp 0 can reach lanes 0 to 31, warp 1 the next 32, and so on, and warp 4 starts again at 0.",
    )


def instruction_bits(descriptor: int) -> Picture:
    """The 32 bits of an instruction descriptor, with what each field says below it."""
    fig, ax = sketch(66, 8)
    for bit in range(32):
        box(ax, 63 - 2 * bit, 3.4, 2, 2.2, str(descriptor >> bit & 1), colour=tint(GREY), strength=0.1)
    said = []
    for (name, low, width, meaning), colour in zip(_FIELDS, PALETTE, strict=False):
        value, left = descriptor >> low & (1 << width) - 1, 65 - 2 * (low + width)
        for place in range(width):
            box(ax, left + 2 * place, 3.4, 2, 2.2, colour=colour, strength=0.35)
        for y, text in (0.8, name), (2.3, f"{low + width - 1}–{low}"), (6.9, meaning(value)):
            label(ax, left + width, y, text, size=8.5, weight="bold" if text == name else "normal")
        said.append(f"{name}: {meaning(value)}")
    label(ax, 1, 2.3, "bits", ha="left", color=GREY, size=8.5)
    return figure(fig, f"The fields of an instruction descriptor, from the top. {'; '.join(said)}.")


def roles() -> Picture:
    """The three roles, the memory that lies between them, and the barriers by which they talk."""
    fig, ax = sketch(70, 19)
    workers = (
        ("warp 4\nloads, by TMA", LOAD),
        ("warp 5\nmultiplies", MULTIPLY),
        ("warps 0 to 3\nstore", STORE),
    )
    for number, (text, colour) in enumerate(workers):
        box(ax, 0.5 + 28.5 * number, 1.5, 12, 6, text, colour=colour)
    arrow(ax, (12.5, 3.3), (29, 3.3), "full[s], by TMA")
    arrow(ax, (29, 6.5), (12.5, 6.5), "empty[s], by a commit")
    arrow(ax, (41, 3.3), (57.5, 3.3), "acc_full, by a commit")
    label(ax, 21.25, 17.8, "the ring, in shared memory", size=8.5)
    for stage in range(4):
        box(ax, 13.25 + 4 * stage, 12.5, 4, 4, f"s = {stage}", colour=SKY, size=8)
    label(ax, 48.75, 17.8, "tensor memory", size=8.5)
    box(ax, 40.75, 12.5, 16, 4, "128×256 accumulators", colour=COLOUR_C, size=8.5)
    path = (7.5, 7.5), (15, 12.5), (27.5, 12.5), (33, 7.5), (37, 7.5), (42.5, 12.5), (55, 12.5), (62.5, 7.5)
    for start, end in list(pairwise(path))[::2]:
        arrow(ax, start, end, colour=GREY)
    return figure(
        fig,
        "Warp 4 has TMA fill a ring in shared memory. Warp 5 has the tensor cores multiply each stage into "
        "tensor memory, and warps 0 to 3 store the result. TMA signals each stage's full barrier. Commits "
        "signal its empty barrier, and the barrier acc_full.",
    )


def pair() -> Picture:
    """A pair's 256×256 tile, and which block holds each part of its operands and of its result."""
    fig, ax = sketch(62, 33, inches=6.2)
    b = matrix(ax, 20, 2.5, 64, 256, "B: half in each block's shared memory", cell=0.085, grid=0)
    a = matrix(ax, 12, 10.5, 256, 64, "A", cell=0.085, grid=0)
    c = matrix(ax, 20, 10.5, 256, 256, cell=0.085, grid=0)
    for rank in range(2):
        name, strength = f"block {rank}", 0.2 + 0.25 * rank
        a.tile(128 * rank, 0, 128, 64, f"block\n{rank}", colour=COLOUR_A, strength=strength, size=9)
        b.tile(0, 128 * rank, 64, 128, name, colour=COLOUR_B, strength=strength, size=9)
        c.tile(128 * rank, 0, 128, 256, f"{name}'s tensor memory", colour=COLOUR_C, strength=strength, size=9)
        label(ax, *a.at(128 * rank + 64, -12), "128 rows", ha="right", color=GREY)
        label(ax, *c.at(128 * rank + 64, 272), "its own rows of A,\ntimes both halves of B", ha="left")
    label(ax, *b.at(32, 272), "256 columns", ha="left", color=GREY)
    return figure(
        fig,
        "Each block of a pair holds 128 rows of A and 128 of the 256 columns of B. Its tensor memory gets "
        "128 rows of the product by all 256 columns, so it uses the other block's half of B too.",
    )


def in_turns() -> Picture:
    """Four tiles of a persistent kernel, with one accumulator and with two."""

    def schedule(period: float, places: int) -> Schedule:
        rows = {}
        for place in range(places):
            rows[f"accumulator {place}"] = [
                spell
                for tile in range(place, 4, places)
                for spell in spells(f"multiply tile {tile}", MULTIPLY, [period * tile], 8)
                + spells(f"store {tile}", STORE, [period * tile + 8], 4)
            ]
        return rows

    return timelines(
        {"One accumulator": schedule(12, 1), "Two accumulators": schedule(8, 2)},
        "With one accumulator, the tensor cores wait while each tile is stored. With two, they multiply into "
        "one while the other is stored, and never stop.",
    )


def tiles_held(moments: Mapping[str, np.ma.MaskedArray]) -> Picture:
    """Tensor memory at some stops, in a product where each cell's value is the number of its tile."""
    fig, axes = canvas(height=1.9, ncols=len(moments), sharey=True, squeeze=False)
    colours, said = ListedColormap([tint(colour, 0.4) for colour in PALETTE]), []
    for ax, (title, cells) in zip(axes.flat, moments.items(), strict=True):
        ax.imshow(cells, colours, vmin=0, vmax=len(PALETTE) - 1, aspect="auto", interpolation="nearest")
        held = [int(cells[0, column]) for column in (0, 256)]
        for half, tile in enumerate(held):
            label(ax, 128 + 256 * half, 64, f"tile {tile}")
        ax.set(xlabel="column", xticks=[0, 256, 511], yticks=[0, 64, 127])
        ax.set_title(title, size=9)
        said.append(f"{title}, it holds tiles {held[0]} and {held[1]}.")
    axes[0, 0].set_ylabel("lane")
    return figure(fig, f"The two halves of tensor memory. {' '.join(said)}")
