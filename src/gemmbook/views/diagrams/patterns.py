"""Diagrams and tables for the two chapters on the patterns of a first course."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes

from gemmbook.course import PROBLEMS
from gemmbook.views import findings
from gemmbook.views.display import Display, Picture, figure
from gemmbook.views.drawing import arrow, box, label, matrix, sketch
from gemmbook.views.style import BLUE, GREEN, GREY, INK, ORANGE, PALETTE, PURPLE, RED

_VALUES = [3, 1, 4, 1, 5, 9, 2, 6]
_SPARSE = np.array([[5, 0, 2, 7, 1, 4], [0] * 6, [0, 3, 0, 0, 0, 0], [8, 0, 0, 0, 6, 0]])


def speeds(name: str) -> Display:
    """A ready problem's recorded times, beside those of a copy and of a library."""
    found, problem = findings.recorded("patterns"), PROBLEMS[name]
    sizes, times = found.data[name]["sizes"], found.data[name]["ms"]
    baselines = [each for each in times if each not in problem.steps]
    rows = (
        [each, f"{1000 * ms:,.0f}", *(_factor(times[other] / ms) for other in baselines)]
        for each, ms in times.items()
    )
    where = ", ".join(f"{axis} = {size:,}" for axis, size in zip(problem.axes, sizes, strict=True))
    about = f"{name} with {where}. The copy moves as many bytes as the inputs and the result hold."
    return found.table(["kernel", "time, µs", *(f"× {each}" for each in baselines)], rows, about)


def _factor(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio >= 0.1 else f"{ratio:#.2g}"


def _strip(
    ax: Axes, x: float, y: float, values: Iterable[object], colours: str | Sequence[str], width: float = 4
) -> None:
    for n, value in enumerate(values):
        colour = colours if isinstance(colours, str) else colours[n]
        box(ax, x + n * width, y, width, 3, str(value), colour=colour)


def _network(rounds: dict[str, list[tuple[int, int]]], alt: str) -> Picture:
    """Each round has its name, and the places from which and to which it adds."""
    fig, ax = sketch(68, 5 + 6 * len(rounds))
    values, middles = list(_VALUES), [19.25 + 6.5 * n for n in range(8)]
    for number, (name, additions) in enumerate({"the input": [], **rounds}.items()):
        top, before = 1 + 6 * number, list(values)
        label(ax, 1, top + 1.5, name, ha="left")
        for source, target in additions:
            values[target] += before[source]
            arrow(ax, (middles[source], top - 3), (middles[target] - 1, top), colour=ORANGE)
        for n, x in enumerate(middles):
            is_final = values[n] == sum(_VALUES[: n + 1])
            box(ax, x - 2.25, top, 4.5, 3, str(values[n]), colour=GREEN if is_final else BLUE)
            if number:
                ax.vlines(x, top - 3, top, color=GREY, lw=0.6)
    return figure(fig, alt)


def kogge_stone() -> Picture:
    return _network(
        {f"distance = {d}": [(n - d, n) for n in range(d, 8)] for d in (1, 2, 4)},
        "Eight numbers are scanned in three rounds. Each adds the number 1, then 2, then 4 places to its "
        "left, which makes 17 additions.",
    )


def brent_kung() -> Picture:
    up = {f"up, distance = {d}": [(n - d, n) for n in range(2 * d - 1, 8, 2 * d)] for d in (1, 2, 4)}
    down = {f"down, distance = {d}": [(n, n + d) for n in range(2 * d - 1, 8 - d, 2 * d)] for d in (2, 1)}
    return _network(
        up | down,
        "The same eight numbers are scanned in five rounds. Three build a tree of sums, and two hand those "
        "sums on to the places between, which makes 11 additions.",
    )


def levels() -> Picture:
    fig, ax = sketch(68, 30)
    tiles = np.reshape([*_VALUES, 5, 3, 5, 8], (3, 4))
    own, whole = tiles.cumsum(axis=1), tiles.cumsum().reshape(tiles.shape)
    names = "the input", "scan each tile", "scan the tiles' totals", "add to the next tile"
    for row, name in enumerate(names):
        label(ax, 1, 2.5 + 8 * row, name, ha="left")
    for tile in range(len(tiles)):
        x = 18 + 17 * tile
        _strip(ax, x, 1, tiles[tile], BLUE, 3.5)
        arrow(ax, (x + 7, 4), (x + 7, 9))
        _strip(ax, x, 9, own[tile], [BLUE, BLUE, BLUE, ORANGE], 3.5)
        arrow(ax, (x + 12.25, 12), (x + 12.25, 17), colour=ORANGE)
        _strip(ax, x + 10.5, 17, whole[tile, -1:], ORANGE, 3.5)
        _strip(ax, x, 25, whole[tile], GREEN, 3.5)
        if tile:
            arrow(ax, (x - 3, 18.5), (x + 10.5, 18.5), colour=ORANGE)
            arrow(ax, (x - 4.75, 20), (x + 7, 25), colour=GREEN)
    return figure(
        fig,
        "Three tiles of four numbers are scanned separately. Their totals, 9, 22 and 21, are scanned to 9, "
        "31 and 52. Then 9 is added to all of the second tile, and 31 to all of the third.",
    )


def look_back() -> Picture:
    fig, ax = sketch(68, 18)
    states = ["prefix\n40", "prefix\n75", "own sum\n12", "own sum\n30", "own sum\n8", "nothing\nyet"]
    for tile, colour in enumerate([GREEN, GREEN, ORANGE, ORANGE, BLUE, GREY]):
        label(ax, 6.5 + 11 * tile, 1.2, f"tile {tile}", color=GREY)
        box(ax, 2 + 11 * tile, 2.5, 9, 5.5, states[tile], colour=colour)
    for tile in 1, 2, 3:
        arrow(ax, (6.5 + 11 * tile, 8), (53.5 - 1.5 * tile, 8), bend=0.3)
    label(ax, 34, 16, "Tile 4 adds 30 + 12 + 75 = 117, and then publishes its own prefix, 117 + 8 = 125.")
    return figure(
        fig,
        "Six tiles and their status. Tile 4 adds the own sums of tiles 3 and 2, and stops at tile 1, which "
        "has already published the prefix of everything up to its end.",
    )


def privatisation() -> Picture:
    fig, ax = sketch(68, 25)
    parts = np.array([[0, 2, 0, 0, 1, 0], [3, 0, 0, 2, 0, 2], [0, 0, 1, 0, 3, 0]])
    for y, text in (2.5, "the input"), (12.5, "private bins, in\nshared memory"), (22.5, "global bins"):
        label(ax, 1, y, text, ha="left")
    for block, part in enumerate(parts):
        x = 14 + 18 * block
        _strip(ax, x, 1, part, BLUE, 2.8)
        arrow(ax, (x + 8.4, 4), (x + 8.4, 11))
        label(ax, x + 9.2, 7.5, f"block {block}", ha="left", color=GREY, size=8.5)
        _strip(ax, x + 2.4, 11, np.bincount(part, minlength=4), ORANGE, 3)
        arrow(ax, (x + 8.4, 14), (36.4 + 4 * block, 21))
    _strip(ax, 34.4, 21, np.bincount(parts.ravel()), GREEN, 3)
    return figure(
        fig,
        "Three blocks each count six values into four bins of their own. The three sets of counts are then "
        "added into the one global histogram.",
    )


def _path(a: Sequence[int], b: Sequence[int], names: tuple[str, str], every: int, alt: str) -> Picture:
    """The merge path, which goes down for an element of a and right for one of b."""
    fig, ax = sketch(68, 7 + 4.5 * len(a))
    grid = matrix(ax, 20, 5.5, len(a), len(b), cell=4.5)
    label(ax, grid.at(0, len(b) / 2)[0], 1.2, names[1], color=ORANGE, weight="bold")
    label(ax, 15, grid.at(len(a) / 2, 0)[1], names[0], color=BLUE, weight="bold", ha="right")
    for i, value in enumerate(a):
        label(ax, *grid.at(i + 0.5, -0.5), str(value), color=BLUE)
    for j, value in enumerate(b):
        label(ax, *grid.at(-0.4, j + 0.5), str(value), color=ORANGE)
    i = j = 0
    for k, place in enumerate(np.argsort([*a, *b], kind="stable"), 1):
        start, is_from_a = grid.at(i, j), place < len(a)
        i, j = i + is_from_a, j + (not is_from_a)
        ax.plot(*zip(start, grid.at(i, j), strict=True), color=BLUE if is_from_a else ORANGE, lw=3.5)
        if k % every == 0 and k < len(a) + len(b):
            ends = [grid.at(row, k - row) for row in (max(0, k - len(b)), min(k, len(a)))]
            ax.plot(*zip(*ends, strict=True), color=GREY, lw=1, ls="--")
            ax.plot(*grid.at(i, j), "o", color=INK, ms=7, zorder=6)
            paper = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            label(ax, *grid.at(i + 0.4, j - 0.2), f"k = {k}, i = {i}", ha="right", size=8.5, bbox=paper)
    return figure(fig, alt)


def merge_path() -> Picture:
    return _path(
        [2, 6, 7, 9, 14],
        [1, 3, 5, 8, 11, 12, 15],
        ("a", "b"),
        4,
        "A grid with a down its side and b along its top. The merge is a staircase from one corner to the "
        "other. Diagonals cut it after 4 and 8 elements, of which 1 and 4 come from a.",
    )


def radix_passes() -> Picture:
    fig, ax = sketch(68, 22)
    keys = [31, 12, 23, 11, 32, 21, 13, 22]
    label(ax, 1, 2.5, "the input", ha="left")
    _strip(ax, 19, 1, keys, GREY, 6)
    for top, unit, name in (9.5, 1, "by the low digit"), (18, 10, "by the high digit"):
        ordered = [keys[n] for n in np.argsort([key // unit % 10 for key in keys], kind="stable")]
        colours = [PALETTE[key // unit % 10 - 1] for key in ordered]
        label(ax, 1, top + 1.5, name, ha="left")
        _strip(ax, 19, top, ordered, colours, 6)
        for n, key in enumerate(ordered):
            arrow(ax, (22 + 6 * keys.index(key), top - 5.5), (22 + 6 * n, top), colour=colours[n])
        keys = ordered
    return figure(
        fig,
        "Eight two-digit keys are grouped by their low digit, and then by their high digit. Arrows of one "
        "colour never cross, and the last row is sorted.",
    )


def halo() -> Picture:
    fig, ax = sketch(68, 26)
    x = matrix(ax, 3, 3, 16, 22, "the picture, x", colour=BLUE, cell=1.3)
    y = matrix(ax, 37, 3, 16, 22, "the result, y", colour=GREEN, cell=1.3)
    x.tile(1, 3, 12, 16, colour=ORANGE, strength=0.3)
    x.tile(4, 6, 6, 10, strength=0.35)
    label(ax, *x.at(7, 8.8), "tile")
    label(ax, *x.at(11.5, 11), "halo, 3 pixels wide")
    label(ax, *x.at(2.5, 15.5), "7×7 filter", color=RED, size=8.5)
    y.tile(4, 6, 6, 10, "tile", strength=0.35, size=9)
    y.tile(4, 15, colour=RED, strength=0.9)
    corners = [x.at(*corner) for corner in ((1, 12), (1, 19), (8, 19), (8, 12), (1, 12))]
    ax.plot(*zip(*corners, strict=True), color=RED, lw=1.6)
    arrow(ax, x.at(3, 19), y.at(4.3, 15), colour=RED, bend=-0.08)
    return figure(
        fig,
        "A tile of the result needs the same tile of the input, and a ring three pixels wide around it. "
        "The 7 by 7 window of a corner pixel reaches into that ring.",
    )


def shrinking_halo() -> Picture:
    fig, ax = sketch(68, 21)
    for step, title in enumerate(["as loaded", "after 1 step", "after 2 steps", "after 3 steps"]):
        tile = matrix(ax, 1.5 + 17 * step, 3, 10, 10, title, cell=1.4)
        tile.tile(step, step, 10 - 2 * step, 10 - 2 * step, colour=ORANGE, strength=0.4)
        tile.tile(3, 3, 4, 4, "result", colour=GREEN)
    label(
        ax,
        34,
        19.5,
        "The coloured cells are right. The others lacked a neighbour, or used one that was wrong.",
    )
    return figure(
        fig,
        "A 10 by 10 tile over three time steps. The square of right values shrinks by one cell on each side "
        "with each step, until only the 4 by 4 result is left.",
    )


def streaming() -> Picture:
    fig, ax = sketch(68, 25)
    rows = ["r − 4", "r − 3", "r − 2", "r − 1", "r"]
    for n, name in enumerate(rows):
        label(ax, 1, 6 + 3.4 * n, f"row {name}", ha="left", color=GREY)
    for step, title in enumerate(["as loaded", "after 1 step", "after 2 steps", "after 3 steps"]):
        x, newest = 11 + 14.5 * step, 4.5 + 3.4 * (4 - step)
        label(ax, x + 5, 2, title, weight="bold")
        if step == 3:
            box(ax, x, newest, 10, 3, "stored", colour=GREEN)
            break
        for n, name in enumerate(["below", "here", "above"]):
            box(ax, x, newest - 3.4 * n, 10, 3, name, colour=BLUE if n else ORANGE)
            arrow(ax, (x + 10, newest + 1.5 - 3.4 * n), (x + 14.5, newest - 1.1 - 0.8 * n), colour=GREY)
    label(ax, 34, 23.7, "Blue rows wait in registers from earlier turns. Orange rows are new in this turn.")
    return figure(
        fig,
        "One turn of the walk, for three time steps. A newly loaded row and two kept ones give a row of step "
        "1. That and two kept rows give a row of step 2, and so on, until a finished row is stored.",
    )


def formats() -> Picture:
    fig, ax = sketch(68, 35)
    colours, (rows, cols) = [BLUE, PURPLE, ORANGE, GREEN], _SPARSE.nonzero()
    dense = matrix(ax, 2, 3, 4, 6, "the matrix", cell=3)
    padded = [matrix(ax, x, 21, 4, 5, f"ELL: {name}", cell=3) for x, name in ((32, "cols"), (51, "values"))]
    for row, col in np.argwhere(_SPARSE).tolist():
        slot = int(np.count_nonzero(_SPARSE[row, :col]))
        for drawn, at, text in (dense, col, None), (padded[0], slot, col), (padded[1], slot, None):
            shown = _SPARSE[row, col] if text is None else text
            drawn.tile(row, at, text=str(shown), colour=colours[row], strength=0.25, size=9)
    label(ax, 32, 1.6, "CSR", weight="bold", ha="left")
    tints, starts = [colours[row] for row in rows], np.searchsorted(rows, range(5))
    arrays = {"starts": starts, "cols": cols, "values": _SPARSE[rows, cols]}
    for n, (name, values) in enumerate(arrays.items()):
        label(ax, 31, 4.5 + 4.5 * n, name, ha="right")
        _strip(ax, 32, 3 + 4.5 * n, values, tints if n else [*colours, GREY])
    label(
        ax,
        2,
        27,
        "Each row has its own colour.\nThe second row is empty.\nELL's blanks are padding.",
        ha="left",
    )
    return figure(
        fig,
        "A 4 by 6 matrix with eight entries. CSR lists their columns and values row by row, with the starts "
        "0, 5, 5, 6 and 8. ELL pads every row to five slots, of which twelve in twenty are blank.",
    )


def balanced_rows() -> Picture:
    ends = np.count_nonzero(_SPARSE, axis=1).cumsum().tolist()
    return _path(
        ends,
        range(ends[-1]),
        ("where each\nrow ends", "the entries' numbers"),
        4,
        "The merge path of the row ends 5, 5, 6 and 8 with the entry numbers 0 to 7. Diagonals cut it into "
        "three shares of four steps. The first cut falls inside the long first row.",
    )
