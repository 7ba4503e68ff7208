"""Diagrams for the chapter on tensor parallelism: shardings, collectives, the ring and predicted scaling."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from gemmbook.parallel.cost import Prediction
from gemmbook.views.charts import captioned, plain_numbers
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import arrow, box, label, matrix, sketch
from gemmbook.views.style import COLOUR_A, COLOUR_B, COLOUR_C, GREY, PALETTE, PURPLE, SKY, canvas

_PAIR = 2
_RING = 4


def _held(
    ax: Axes, x: float, middle: float, shape: tuple[int, int], title: str, colour: str, part: str, rank: int
) -> None:
    """A matrix centred on the height `middle`, with the `part` of it that `rank` holds shaded."""
    rows, cols = shape
    drawn = matrix(ax, x, middle - rows / 2, rows, cols, title if rank == 0 else "", colour=colour, grid=0)
    if part == "columns":
        drawn.tile(0, rank * cols / _PAIR, rows, cols / _PAIR)
    elif part == "rows":
        drawn.tile(rank * rows / _PAIR, 0, rows / _PAIR, cols)
    elif part == "partial":
        drawn.tile(0, 0, rows, cols, "partial\nsums", strength=0.25, size=7.5)
    else:
        drawn.tile(0, 0, rows, cols)


def _exchange(ax: Axes, left: float, right: float, middles: Sequence[float], name: str) -> None:
    for start in middles:
        for end in middles:
            arrow(ax, (left, start), (right, end + (start - end) / 10))
    label(ax, (left + right) / 2, middles[0] - 1.6, name, weight="bold")


def _product(parts: Sequence[str], collective: str, alt: str) -> Picture:
    fig, ax = sketch(70, 22)
    middles = 6.5, 17
    for rank, y in enumerate(middles):
        label(ax, 0, y, f"rank {rank}", ha="left")
        _held(ax, 7, y, (6, 8), "X", COLOUR_A, parts[0], rank)
        label(ax, 17, y, "×", size=13)
        _held(ax, 19, y, (8, 10), "W", COLOUR_B, parts[1], rank)
        label(ax, 31, y, "=", size=13)
        _held(ax, 33, y, (6, 10), "its product", COLOUR_C, parts[2], rank)
        _held(ax, 59, y, (6, 10), "Y", COLOUR_C, "all", rank)
    _exchange(ax, 44.5, 57.5, middles, collective)
    return figure(fig, alt)


def column_parallel() -> Picture:
    return _product(
        ("all", "columns", "columns"),
        "all-gather",
        "Two ranks each hold all of X and half of the columns of W, and compute the same half of the "
        "columns of Y. An all-gather gives all of Y to both.",
    )


def row_parallel() -> Picture:
    return _product(
        ("columns", "rows", "partial"),
        "all-reduce",
        "Two ranks each hold half of the columns of X and the matching rows of W, and compute partial sums "
        "for every element of Y. An all-reduce adds them, and gives Y to both.",
    )


def mlp() -> Picture:
    """A column-parallel product that feeds a row-parallel one."""
    fig, ax = sketch(96, 31)
    middles = 9, 24
    for rank, y in enumerate(middles):
        label(ax, 0, y, f"rank {rank}", ha="left")
        _held(ax, 8, y, (6, 7), "X", COLOUR_A, "all", rank)
        label(ax, 17, y, "×", size=13)
        _held(ax, 19, y, (7, 12), "W₁", COLOUR_B, "columns", rank)
        arrow(ax, (32, y), (40, y), "GELU")
        _held(ax, 41, y, (6, 12), "hidden", PURPLE, "columns", rank)
        label(ax, 55, y, "×", size=13)
        _held(ax, 57, y, (12, 7), "W₂", COLOUR_B, "rows", rank)
        label(ax, 66, y, "=", size=13)
        _held(ax, 68, y, (6, 7), "", COLOUR_C, "partial", rank)
        _held(ax, 88.5, y, (6, 7), "Y", COLOUR_C, "all", rank)
    _exchange(ax, 76, 87.5, middles, "all-reduce")
    return figure(
        fig,
        "An MLP block on two ranks. Each multiplies X by its columns of W1, applies GELU, and multiplies by "
        "its rows of W2. Nothing passes between the ranks until one all-reduce at the end.",
    )


def _grid(ax: Axes, x: float, y: float, cells: Sequence[Sequence[str]], width: float) -> None:
    """A row of shards for each rank. A shard is dark if it is a finished sum, and blank if it has no text."""
    for rank, row in enumerate(cells):
        for shard, text in enumerate(row):
            colour = (PALETTE[0], PURPLE, SKY, PALETTE[2])[shard] if text else GREY
            strength = 0.75 if text.startswith(("Σ", "0123")) else 0.2 if text else 0.02
            box(
                ax,
                x + shard * width,
                y + 3.6 * rank,
                width,
                3,
                text,
                colour=colour,
                strength=strength,
                size=8,
            )


def _name_ranks(ax: Axes, y: float) -> None:
    for rank in range(_RING):
        label(ax, 0, y + 1.5 + 3.6 * rank, f"rank {rank}", ha="left", size=8.5)


def collectives() -> Picture:
    """What four ranks hold before a reduce-scatter, after it, and after an all-gather."""
    fig, ax = sketch(84, 22)
    ranks = range(_RING)
    states = [
        [[f"{'abcd'[shard]}{'₀₁₂₃'[rank]}" for shard in ranks] for rank in ranks],
        [[f"Σ{'abcd'[shard]}" * (shard == rank) for shard in ranks] for rank in ranks],
        [[f"Σ{'abcd'[shard]}" for shard in ranks] for _ in ranks],
    ]
    _name_ranks(ax, 7)
    for x, cells in zip((7, 38, 69), states, strict=True):
        _grid(ax, x, 7, cells, 3.7)
    arrow(ax, (23, 14), (37, 14), "reduce-scatter")
    arrow(ax, (54, 14), (68, 14), "all-gather")
    ax.plot([14.4, 14.4, 76.4], [6, 3, 3], color=GREY, lw=1.2)
    arrow(ax, (76.4, 3), (76.4, 6.4), colour=GREY)
    label(ax, 45.4, 1.6, "all-reduce", size=8.5)
    return figure(
        fig,
        "Four ranks each hold an array of four shards. After a reduce-scatter each holds the sum of one "
        "shard, and after an all-gather each holds all four sums. The two together are an all-reduce.",
    )


def ring() -> Picture:
    """The steps of a reduce-scatter. Each cell lists the ranks whose numbers have been added into it."""
    fig, ax = sketch(96, 21)
    held = [[{rank} for _ in range(_RING)] for rank in range(_RING)]
    width, top = 5, 4
    _name_ranks(ax, top)
    for step in range(_RING):
        x = 7.5 + 22.5 * step
        moving = [(rank - step - 1) % _RING for rank in range(_RING)]
        cells = [["".join(map(str, sorted(terms))) for terms in row] for row in held]
        _grid(ax, x, top, cells, width)
        label(ax, x + 2 * width, 1.2, f"after step {step}" if step else "at the start", weight="bold")
        if step == _RING - 1:
            break
        for rank, shard in enumerate(moving):
            held[(rank + 1) % _RING][shard] |= held[rank][shard]
            held[rank][shard] = set()
            edge, y = x + (shard + 0.9) * width, top + 3.6 * rank
            arrow(ax, (edge, y + 2.0), (edge, y + 4.6))
    return figure(
        fig,
        "A reduce-scatter round a ring of four ranks. In each of three steps, every rank passes one shard to "
        "the next, which adds its own. At the end, each rank has one shard summed over all four.",
    )


def scaling(curves: Mapping[str, Mapping[str, Sequence[Prediction]]], caption: str) -> Picture:
    """Predicted speed-ups: a panel for each block, and in it a line for each cluster."""
    fig, axes = canvas(height=3.7, ncols=len(curves), sharey=True, squeeze=False)
    for ax, (block, lines) in zip(axes.flat, curves.items(), strict=True):
        for (name, line), marker in zip(lines.items(), "osD^", strict=False):
            ranks = [point.ranks for point in line]
            ax.plot(ranks, [point.speedup for point in line], "--", marker=marker, mfc="white", label=name)
        ax.axhline(1, color=GREY, lw=1)
        ax.set_xscale("log", base=2)
        ax.set_yscale("log", base=2)
        ax.set(title=f"{block}: predicted, not measured", xlabel="GPUs", xticks=ranks)
        plain_numbers(ax.xaxis)
        plain_numbers(ax.yaxis)
        ax.grid(axis="y")
    axes.flat[0].set(ylabel="predicted speed-up over one GPU")
    axes.flat[0].legend(loc="upper left")
    return captioned(fig, "The speed-up that the cost model predicts, against the number of GPUs.", caption)
