"""A picture of a stopped block: who is where, each thread's values, and the shared memory."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gemmbook.runtime.stop import Stop
from gemmbook.views.display import Picture, figure
from gemmbook.views.style import BLUE, GREY, PAGE_WIDTH, PALE, PALETTE, SKY, canvas, ink_on, tint

_WARP = 32
# Even the lowest value is clearly not the grey of no value.
_SHADES = LinearSegmentedColormap.from_list("values", [tint(SKY, 0.5), BLUE]).with_extremes(bad=PALE)
_MOST_PANELS = 8
_MOST_LABELS = 40  # rows, and columns: a tile of 32 and its padding
_UPRIGHT = 128  # characters that can be read across the page. The labels of a fuller row stand on end


def stopped(stop: Stop, show: Sequence[str] | None = None) -> Picture:
    """Draw what `Kernel.stop` gave. `show` chooses among its values and shared arrays; by default, eight."""
    by_thread = {name: _by_thread(value) for name, value in stop.values.items()}
    panels = {name: grid for name, (grid, _) in by_thread.items()}
    panels |= {name: _as_matrix(value) for name, value in stop.shared.items()}
    if stop.tensor_memory is not None and stop.tensor_memory.size:
        panels["tensor memory"] = _as_matrix(stop.tensor_memory)
    names = list(panels)[-_MOST_PANELS:] if show is None else list(show)
    if unknown := [name for name in names if name not in panels]:
        raise ValueError(f"the stop has no {unknown[0]!r}; choose from {', '.join(panels)}")
    places = np.ma.masked_all(math.prod(stop.block_shape), int)
    for number, threads in enumerate(stop.places.values()):
        places[threads] = number
    grids = [_as_matrix(places), *(panels[name] for name in names)]
    texts = [None, *map(_in_digits, grids[1:])]
    heights = [_height(grid, text) for grid, text in zip(grids, texts, strict=True)]
    fig, axes = canvas(
        PAGE_WIDTH,
        sum(heights) + 0.75 * len(grids) + 0.6,
        nrows=len(grids),
        height_ratios=heights,
        squeeze=False,
    )
    _draw_places(axes[0, 0], stop, grids[0])
    for ax, name, grid, text in zip(axes[1:, 0], names, grids[1:], texts[1:], strict=True):
        if name in stop.shared:
            shape, dtype = stop.shared[name].shape, stop.shared[name].dtype
            title = f"__shared__ {name}{''.join(f'[{n}]' for n in shape)}, {dtype}"
            labels = ("row", "column") if len(shape) > 1 else ("index / 32", "index % 32")
        elif name == "tensor memory":
            title, labels = "tensor memory, as float32", ("lane", "column")
        else:
            title, labels = name, by_thread[name][1]
        _draw_values(ax, grid, text, title, labels)
    where = "; ".join(f"{len(threads)} {words}" for words, threads in stop.places.items())
    shown = f" Below are the values of {', '.join(names)}, grey where there is none." if names else ""
    return figure(fig, f"The threads of {stop.heading}: {where}.{shown}")


def _as_matrix(values: np.ma.MaskedArray) -> np.ma.MaskedArray:
    if values.ndim > 1:
        return values.reshape(-1, values.shape[-1])
    width = min(_WARP, max(values.size, 1))
    padded = np.ma.masked_all(-(-values.size // width) * width or 1, values.dtype)
    padded[: values.size] = values.reshape(-1)
    return padded.reshape(-1, width)


def _by_thread(values: np.ma.MaskedArray) -> tuple[np.ma.MaskedArray, tuple[str, str]]:
    if values.ndim == 1:
        return _as_matrix(values), ("warp", "lane")
    return values.reshape(len(values), -1).T, ("element", "thread")


def _in_digits(grid: np.ma.MaskedArray) -> np.ndarray | None:
    """Each value's label, or None if there are too many.

    Whole numbers are exact. Others get three significant figures, or more if neighbours would look alike.
    """
    if max(grid.shape) > _MOST_LABELS:
        return None
    values = grid.filled(0)
    if values.dtype.kind in "iub":
        return np.char.mod("%d", values)
    values = values.astype(float)
    finite = np.where(np.isfinite(values), values, 0)
    if np.all((finite == finite.round()) & (abs(finite) < 1e9)):
        return np.char.mod("%.0f", values)
    for figures in range(3, 10):
        text = np.char.mod(f"%.{figures}g", values)
        pairs = (text, finite), (text.T, finite.T)
        if not any(np.any((t[1:] == t[:-1]) & (v[1:] != v[:-1])) for t, v in pairs):
            break
    return text


def _longest(text: np.ndarray) -> int:
    return int(np.char.str_len(text).max())


def _on_end(text: np.ndarray) -> bool:
    return _longest(text) * text.shape[1] > _UPRIGHT


def _height(grid: np.ndarray, text: np.ndarray | None) -> float:
    """A panel's height in inches."""
    if text is None:
        return min(0.21 * len(grid), 3.4)
    return len(grid) * (0.06 * (_longest(text) + 1) if _on_end(text) else 0.21 if len(grid) <= 16 else 0.15)


def _frame(ax: Axes, grid: np.ndarray, title: str, labels: tuple[str, str]) -> None:
    ax.set_title(title, parse_math=False)
    ax.set(ylabel=labels[0], xlabel=labels[1])
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 4, 8]))
    if len(grid) <= 4:
        ax.set_yticks(range(len(grid)))
    ax.spines[:].set_visible(False)
    if max(grid.shape) <= 64:
        rows, columns = grid.shape
        ax.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, "white", lw=0.6)
        ax.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, "white", lw=0.6)


def _draw_places(ax: Axes, stop: Stop, grid: np.ma.MaskedArray) -> None:
    colours = [GREY if words == "ended" else PALETTE[n % 7] for n, words in enumerate(stop.places)]
    palette = ListedColormap(colours)
    ax.imshow(grid, palette, vmin=-0.5, vmax=len(colours) - 0.5, aspect="auto", interpolation="nearest")
    _frame(ax, grid, stop.heading, ("warp", "lane"))
    keys = [Patch(color=colour, label=words) for colour, words in zip(colours, stop.places, strict=True)]
    keys.append(Patch(color=PALE, label="no value"))
    ax.figure.legend(handles=keys, loc="outside upper left", ncols=min(len(keys), 4 if len(keys) < 5 else 3))


def _draw_values(
    ax: Axes, grid: np.ma.MaskedArray, text: np.ndarray | None, title: str, labels: tuple[str, str]
) -> None:
    numbers = grid.astype(float)
    image = ax.imshow(numbers, _SHADES, aspect="auto", interpolation="nearest")
    _frame(ax, grid, title, labels)
    if text is None:
        ax.figure.colorbar(image, cax=ax.inset_axes((1.01, 0, 0.015, 1)))
        return
    turn = 90 * _on_end(text)
    size = 6.5 if turn else min(7.5, 21 * _WARP / grid.shape[1] / _longest(text))
    for row, column in np.argwhere(~np.ma.getmaskarray(grid)).tolist():
        value = numbers[row, column]
        ink = ink_on(image.to_rgba(value)[:3] if math.isfinite(value) else PALE)
        style: dict[str, Any] = {"size": size, "color": ink, "rotation": turn, "in_layout": False}
        ax.text(column, row, text[row, column], ha="center", va="center", **style)
