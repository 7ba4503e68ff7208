"""Figures for "How fast would it be?"."""

import math
import statistics
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gemmbook.views.charts import captioned, plain_numbers
from gemmbook.views.display import Picture, figure
from gemmbook.views.findings import Observation
from gemmbook.views.style import BLUE, GREY, PALE, RED, canvas, tint

_RANGE = np.array([0.3, 2e4])  # microseconds
_CLOSE = 2


def against_the_clock(
    title: str, predictions: Mapping[str, tuple[float, str]], times: Observation
) -> Picture:
    """Each launch's predicted seconds against its recorded time, with a key that gives its limit."""
    measured = {name: times.data["microseconds"][name] for name in predictions}
    ratios = {name: 1e6 * seconds / measured[name] for name, (seconds, _) in predictions.items()}
    factors = {name: max(ratio, 1 / ratio) for name, ratio in ratios.items()}
    # As the key shows it, so that a ratio of 0.50 is never coloured as a miss.
    missed = [name for name, ratio in ratios.items() if not 1 / _CLOSE <= round(ratio, 2) <= _CLOSE]
    fig, (plot, key) = canvas(height=4.3, ncols=2, width_ratios=[1, 1.12])
    _draw_scales(plot)
    points = [(measured[name], max(ratios[name] * measured[name], 1.3 * _RANGE[0])) for name in ratios]
    places = _places_for_letters(points)
    key.set(xlim=(0, 1), ylim=(len(ratios) + 0.5, -0.5))
    key.set_axis_off()
    _key_row(key, 0, ("", "launch", "limit, by the model", "ratio"), weight="bold")
    for row, (name, (_, limit)) in enumerate(predictions.items()):
        letter, close = ascii_uppercase[row], name not in missed
        colour = BLUE if close else RED
        plot.plot(*points[row], "o" if close else "s", color=colour, markerfacecolor="white")
        plot.text(*places[row], letter, size=8.5, ha="center", va="center")
        ratio = f"{ratios[name]:.2f}" if ratios[name] >= 0.01 else "<0.01"
        _key_row(key, row + 1, (letter, name, limit, ratio), color=colour)
    median = statistics.median(factors.values())
    summary = f"typically out by a factor of {median:.{int(median < 10)}f}"
    fig.suptitle(f"{title}: {summary}", weight="bold", size=10)
    alt = (
        f"A scatter plot of predicted against measured time. {title}: {summary}. "
        f"It is out by more than {_CLOSE} on: {'; '.join(missed) or 'none'}."
    )
    about = (
        "The ratio is predicted over measured, and the title has the median error. "
        f"Blue circles are within a factor of {_CLOSE}, which is the grey band, and red squares are not."
    )
    return captioned(fig, alt, f"{about} Measured times: {times.caption[0].lower()}{times.caption[1:]}")


def _draw_scales(ax: Axes) -> None:
    ax.fill_between(_RANGE, _RANGE / _CLOSE, _RANGE * _CLOSE, color=PALE, linewidth=0)
    ax.plot(_RANGE, _RANGE, color=GREY, linewidth=0.8)
    ax.set(xscale="log", yscale="log", xlim=_RANGE, ylim=_RANGE)
    ax.set(xlabel="measured time, µs", ylabel="predicted time, µs")
    plain_numbers(ax.xaxis)
    plain_numbers(ax.yaxis)
    ax.text(0.04, 0.96, "predicted\ntoo slow", color=GREY, transform=ax.transAxes, va="top")
    ax.text(0.98, 0.08, "predicted\ntoo fast", color=GREY, transform=ax.transAxes, ha="right")


def _key_row(ax: Axes, row: int, cells: tuple[str, ...], **style: Any) -> None:
    for x, align, text in zip((0, 0.05, 0.5, 1), ("left", "left", "left", "right"), cells, strict=True):
        ax.text(x, row, text, size=8, ha=align, va="center", **style)


def _places_for_letters(points: list[tuple[float, float]]) -> np.ndarray:
    """Beside each point, the place that is farthest from the other points and from the letters so far."""
    angles = np.linspace(0.75 * np.pi, 2.75 * np.pi, 12, endpoint=False)
    ring = 0.19 * np.column_stack([np.cos(angles), np.sin(angles)])  # in powers of ten
    taken = np.log10(points)
    for own in range(len(points)):
        places, others = taken[own] + ring, np.delete(taken, own, axis=0)
        room = np.linalg.norm(places[:, None] - others, axis=2).min(axis=1)
        taken = np.vstack([taken, places[np.minimum(room, 0.35).argmax()]])
    return 10 ** taken[len(points) :]


def waves(blocks: int = 9, multiprocessors: int = 4) -> Picture:
    """Blocks assigned to the SMs, with one left over."""
    turns = math.ceil(blocks / multiprocessors)
    fig, ax = canvas(height=2.0)
    for slot in range(turns * multiprocessors):
        turn, sm = divmod(slot, multiprocessors)
        colour, text = (tint(BLUE), f"block {slot}") if slot < blocks else (PALE, "idle")
        ax.barh(sm, 0.97, 0.8, left=turn, color=colour)
        ax.text(turn + 0.485, sm, text, ha="center", va="center")
    ax.set_yticks(range(multiprocessors), [f"SM {sm}" for sm in range(multiprocessors)])
    ax.set(xticks=range(turns + 1), xlabel="time, in units of one block's time")
    ax.invert_yaxis()
    return figure(
        fig,
        f"{blocks} blocks on {multiprocessors} SMs take {turns} waves. In the last, most SMs are idle.",
    )
