"""Pictures of who holds what: the writers of an array, and the lanes of a tensor-core fragment."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from gemmbook.emulator.datatypes import WARP
from gemmbook.emulator.layouts import Fragment, mma_fragment, wgmma_accumulator, wmma_fragment
from gemmbook.emulator.trace import Owners, Trace
from gemmbook.views.accesses import Traces, named
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import label
from gemmbook.views.style import COLOUR_A, COLOUR_B, COLOUR_C, PAGE_WIDTH, PALETTE, canvas, ink_on, tint

_OPERANDS = {"A": (COLOUR_A, "m", "k"), "B": (COLOUR_B, "k", "n"), "C": (COLOUR_C, "m", "n")}
_FILLS = np.array([to_rgb(tint(colour, strength)) for strength in (0.5, 0.25) for colour in PALETTE[:7]])


def owners(
    traces: Traces, array: str | None = None, *, by: str = "thread", window: tuple[int, int] | None = None
) -> Picture:
    """Draw which "thread", "warp" or "block" wrote each element of an array.

    Threads and warps are shown for the first block, and coloured by warp. `window` keeps only so many rows
    and columns from the top left. `array` may be left out if the kernel wrote only one.
    """
    if by not in ("thread", "warp", "block"):
        raise ValueError(f'by must be "thread", "warp" or "block", not {by!r}')
    panels = []
    for name, trace in named(traces).items():
        array_name = _written_array(trace, array)
        numbers = _numbers(trace.owners[array_name], by)
        panels.append((name, array_name, numbers[: window[0], : window[1]] if window else numbers))

    tallest = max(numbers.shape[0] / numbers.shape[1] for *_, numbers in panels)
    side = min(PAGE_WIDTH / len(panels) - 0.6, 4.6 / tallest)
    size = (max(side, 1.2) + 0.6) * len(panels), max(side * tallest, 0.3) + 0.8  # a thin array has labels too
    fig, axes = canvas(*size, ncols=len(panels), squeeze=False)
    sentences = []
    for ax, (name, array_name, numbers) in zip(axes.flat, panels, strict=True):
        fills = _FILLS[(numbers // WARP if by == "thread" else numbers) % len(_FILLS)]
        image = np.where((numbers >= 0)[..., None], fills, 1.0)
        _draw_regions(ax, numbers, image, side, side * numbers.shape[0] / numbers.shape[1])
        ax.set(xlabel=f"column of {array_name}", ylabel=f"row of {array_name}")
        ax.set_title(f"{name}, by {by}" if name else f"The {by} that wrote each element of {array_name}")
        rows, cols = np.nonzero(numbers == numbers[numbers >= 0].min(initial=numbers.max()))
        sentences.append(
            f"{name + ': t' if name else 'T'}he first {by} wrote {rows.size} of those shown, "
            f"in {_span('row', rows)} and {_span('column', cols)}."
        )
    return figure(fig, f"A grid of elements, each marked with the {by} that wrote it. {' '.join(sentences)}")


def fragments(instruction: str = "wmma", *, k: int = 16, n: int = 32, lane: int = 0) -> Picture:
    """Draw which lane holds each element of a tensor-core instruction's operands, picking out `lane`.

    `instruction` is "wmma" (16×16×16), "mma" (16×8×k) or "wgmma" (its 64×n accumulator, by thread).
    """
    operands: dict[str, Fragment]
    if instruction == "wmma":
        operands = {"A": wmma_fragment("a"), "B": wmma_fragment("b"), "C": wmma_fragment("c")}
    elif instruction == "mma":
        operands = {"A": mma_fragment("a", k), "B": mma_fragment("b", k), "C": mma_fragment("c", k)}
    elif instruction == "wgmma":
        operands = {"C": wgmma_accumulator(n)}
    else:
        raise ValueError(f'instruction must be "wmma", "mma" or "wgmma", not {instruction!r}')
    threads = len(operands["C"].rows)
    if not 0 <= lane < threads:
        raise ValueError(f"lane must be from 0 to {threads - 1}, not {lane}")

    heights, widths = zip(*(fragment.shape for fragment in operands.values()), strict=True)
    # A lane's pair lies down a column of B, so B needs wider cells than the others to hold its numbers.
    widths = tuple(width * (1.4 if name == "B" else 1) for name, width in zip(operands, widths, strict=True))
    cell = min((PAGE_WIDTH - 0.5 * len(widths)) / sum(widths), 0.2)
    row_height = min(max(cell, 0.16), 7.6 / max(heights))
    size = cell * sum(widths) + 0.5 * len(widths), row_height * max(heights) + 0.8
    fig, axes = canvas(*size, ncols=len(widths), width_ratios=widths, squeeze=False)
    for ax, width, (name, fragment) in zip(axes.flat, widths, operands.items(), strict=True):
        colour, down, across = _OPERANDS[name]
        holders = fragment.assemble(np.indices(fragment.rows.shape)[0])
        shades = np.array([to_rgb(tint(colour, strength)) for strength in (0.12, 0.26, 0.8)])
        stripes = holders // (4 if threads == WARP else WARP) % 2
        rows, cols = fragment.shape
        wide, high = cell * width, row_height * rows
        _draw_regions(ax, holders, shades[np.where(holders == lane, 2, stripes)], wide, high)
        ax.set(xlabel=across, ylabel=down, aspect="auto", box_aspect=high / wide, xticks=range(0, cols, 4))
        ax.set_title(f"{name}, {rows}×{cols}")
    accumulator = operands["C"]
    held = list(zip(accumulator.rows[lane].tolist(), accumulator.columns[lane].tolist(), strict=True))
    return figure(
        fig,
        f"The operands of {instruction}, each element marked with the lane that holds it. "
        f"Lane {lane} holds {len(held)} elements of C: {', '.join(map(str, held[:8]))}"
        + (" and so on." if len(held) > 8 else "."),
    )


def _draw_regions(ax: Axes, numbers: np.ndarray, image: np.ndarray, wide: float, high: float) -> None:
    """Over `image`, sized in inches, outline each patch of equal `numbers`, and number those with room."""
    rows, cols = numbers.shape
    ax.imshow(image, interpolation="nearest")
    starts_across = np.diff(numbers, axis=1, prepend=-2) != 0
    starts_down = np.diff(numbers, axis=0, prepend=-2) != 0
    edges = [[(c, r), (c, r + 1)] for r, c in np.argwhere(starts_across) - 0.5]
    edges += [[(c, r), (c + 1, r)] for r, c in np.argwhere(starts_down) - 0.5]
    cell_width, cell_height = 72 * wide / cols, 72 * high / rows  # in points
    ax.add_collection(LineCollection(edges, colors="white", linewidths=min(0.9, cell_width / 8)))

    digits = len(str(numbers.max()))
    for row, col in np.argwhere(starts_across & starts_down & (numbers >= 0)):
        number = numbers[row, col]
        height, width = _run(numbers[row:, col] == number), _run(numbers[row, col:] == number)
        size = min(9, 0.8 * height * cell_height, 1.15 * width * cell_width / digits)
        if size >= 4.4:
            centre = col + (width - 1) / 2, row + (height - 1) / 2 + 0.05
            label(ax, *centre, str(number), size=size, color=ink_on(image[row, col]), in_layout=False)
    for axis, length in ((ax.xaxis, cols), (ax.yaxis, rows)):
        axis.set_major_locator(MaxNLocator(min(8, length), steps=[1, 2, 4, 8], integer=True))
    ax.set(xlim=(-0.5, cols - 0.5), ylim=(rows - 0.5, -0.5))
    ax.spines[:].set_visible(False)


def _span(noun: str, indices: np.ndarray) -> str:
    low, high = indices.min(), indices.max()
    return f"{noun} {low}" if low == high else f"{noun}s {low} to {high}"


def _run(same: np.ndarray) -> int:
    """How many values are true before the first false one."""
    return same.size if same.all() else int(same.argmin())


def _written_array(trace: Trace, array: str | None) -> str:
    if array is None and len(trace.owners) == 1:
        return next(iter(trace.owners))
    if array is None or array not in trace.owners:
        raise ValueError(f"name one of the arrays that the kernel wrote: {', '.join(trace.owners) or 'none'}")
    return array


def _numbers(written: Owners, by: str) -> np.ndarray:
    """The owner of each element as a grid, -1 for none. A flat array is folded into rows of 32."""
    block, thread = (np.asarray(each, np.int64) for each in (written.block, written.thread))
    if block.ndim < 2:
        block, thread = (
            np.pad(each.ravel(), (0, -each.size % WARP), constant_values=-1).reshape(-1, WARP)
            for each in (block, thread)
        )
    block, thread = block.reshape(-1, block.shape[-1]), thread.reshape(-1, thread.shape[-1])
    if by == "block":
        return block
    mine = block == block[block >= 0].min()
    rows, cols = np.nonzero(mine)
    numbers = np.where(mine, thread // WARP if by == "warp" else thread, -1)
    return numbers[: rows.max() + 1, : cols.max() + 1]
