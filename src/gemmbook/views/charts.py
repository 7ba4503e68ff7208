"""Charts of speeds, each beside its baseline."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import FuncFormatter, NullFormatter

from gemmbook.measure import Row
from gemmbook.measure.case import ShapeLike
from gemmbook.views.display import Picture, figure
from gemmbook.views.drawing import label
from gemmbook.views.measurements import (
    Entrants,
    baseline_rate,
    describe,
    marked,
    rate,
    shape_of,
    significant,
    speeds_and_estimates,
    unit_of,
)
from gemmbook.views.style import BLUE, GREY, canvas
from gemmbook.views.variants import EstimatedRow

_MARKERS = "osD^vP"


def ladder_chart(
    op: str, kernels: Entrants, shape: ShapeLike, dtype: Any = "float32", out_dtype: Any = None
) -> Picture:
    """A bar for each kernel's speed on one shape, and one for the baseline's. An estimate's is hatched."""
    rows, caption = speeds_and_estimates(op, kernels, [shape], dtype, out_dtype)
    if not rows:
        return notice(caption)
    fig, ax = canvas(height=1.5 + 0.26 * len(rows))
    return captioned(fig, draw_ladder(ax, rows), caption)


def speed_by_size(
    op: str, kernels: Entrants, sizes: Sequence[int], dtype: Any = "float32", out_dtype: Any = None
) -> Picture:
    """A line for each kernel's speed as square matrices grow, and one for the baseline's."""
    rows, caption = speeds_and_estimates(op, kernels, list(sizes), dtype, out_dtype)
    if not rows:
        return notice(caption)
    by_size: dict[int, list[Row]] = {}
    lines: dict[str, dict[int, float]] = {}
    stale = {row.kernel for row in rows if row.stale}
    for row in sorted(rows, key=lambda row: row.shape):
        by_size.setdefault(row.shape[0], []).append(row)
        if row.ms:
            name = marked(row) if isinstance(row, EstimatedRow) else row.kernel + " *" * (row.kernel in stale)
            lines.setdefault(name, {})[row.shape[0]] = rate(row.case, row.ms)
    baseline = {size: speed for size, same in by_size.items() if (speed := baseline_rate(same[0]))}
    estimated = {marked(row) for row in rows if isinstance(row, EstimatedRow)}

    fig, ax = canvas(height=3.7)
    if baseline:
        ax.plot(list(baseline), list(baseline.values()), "--", color=GREY, label=rows[0].baseline)
    for index, (name, line) in enumerate(lines.items()):
        style: dict[str, Any] = {"ls": ":", "markerfacecolor": "white"} if name in estimated else {}
        ax.plot(list(line), list(line.values()), marker=_MARKERS[index % len(_MARKERS)], label=name, **style)
    ax.set(xscale="log", yscale="log", ylabel=unit_of(op), xlabel="rows and columns of each matrix")
    ax.set_title(f"{op}, {describe(rows[0].case, shape=False)}")
    ax.set_xticks(list(by_size), map(str, by_size))
    ax.set_xticks([], minor=True)
    plain_numbers(ax.yaxis)
    ax.grid()
    ax.legend()
    largest = by_size[max(by_size)]
    alt = f"Speed against size, both on log scales. At {shape_of(largest[0].case)}, {_in_words(largest)}"
    return captioned(fig, alt, caption)


def draw_ladder(ax: Axes, rows: Sequence[Row]) -> str:
    """Draw rows of one case as bars, and return alt text."""
    case, name = rows[0].case, rows[0].baseline
    bars = [(marked(row), rate(case, row.ms) if row.ms else 0, _beside_bar(row), BLUE) for row in rows]
    if baseline := baseline_rate(rows[0]):
        bars.append((name, baseline, significant(baseline), GREY))
        ax.axvline(baseline, color=GREY, lw=0.8, ls=":", zorder=0)
    names, rates, notes, colours = zip(*bars, strict=True)
    drawn = ax.barh(range(len(bars)), rates, 0.68, color=colours)
    for row, bar in zip(rows, drawn, strict=False):
        if isinstance(row, EstimatedRow):
            bar.set(facecolor="white", edgecolor=BLUE, hatch="////")
    labels = ax.bar_label(drawn, notes, padding=4, size=8.5)
    ax.set_yticks(range(len(bars)), names)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(0, 1.2 * max(rates) or 1), ylim=(len(bars) - 0.4, -0.6), title=describe(case))
    ax.set_xlabel(unit_of(case.op) + f" (in brackets, as a multiple of {name})" * bool(baseline))
    if baseline:
        _move_past(ax, baseline, labels)
    return f"A bar chart of speeds for {describe(case)}, {_in_words(rows)}"


def captioned(fig: Figure, alt: str, caption: str) -> Picture:
    """A figure that depends on the machine, with `caption` in small print below it."""
    fig.supxlabel(_wrapped(caption, 125), size=7.5, color=GREY, parse_math=False)
    return figure(fig, f"{alt} {caption}", varies=True)


def notice(text: str) -> Picture:
    """Words in place of a chart that has no figures to show. To nbval, it is the same kind of output."""
    fig, ax = canvas(height=0.6)
    ax.set_axis_off()
    label(ax, 0.5, 0.5, _wrapped(text, 95), color=GREY, parse_math=False)
    return figure(fig, text, varies=True)


def plain_numbers(axis: Any) -> None:
    """Label a log axis 0.1, 1, 10 and so on."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def _wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(text, width))


def _move_past(ax: Axes, line: float, labels: Sequence[Annotation]) -> None:
    """Start each label that a vertical line would cross just after that line."""
    ax.figure.figure.draw_without_rendering()  # for the labels' widths
    across, _ = ax.transData.transform((line, 0))
    for text in labels:
        if text.xy[0] < line and text.get_window_extent().padded(6).x1 > across:
            text.xy = line, text.xy[1]


def _beside_bar(row: Row) -> str:
    if not row.ms:
        return "wrong result"
    speed = "≈ " * isinstance(row, EstimatedRow) + significant(rate(row.case, row.ms))
    return f"{speed}  ({row.share:.2f}×)" if row.share else speed


def _in_words(rows: Sequence[Row]) -> str:
    case, baseline = rows[0].case, baseline_rate(rows[0])
    each = [
        f"{row.kernel}{' an estimated' * isinstance(row, EstimatedRow)} "
        f"{significant(rate(case, row.ms)) if row.ms else 'wrong'}"
        for row in rows
    ]
    beside = f"; {rows[0].baseline} {significant(baseline)}" if baseline else ""
    return f"in {unit_of(case.op)}: {', '.join(each)}{beside}."
