"""The numbers in a picture of a stopped block."""

import numpy as np
import pytest

from gemmbook import views
from gemmbook.runtime.stop import Stop
from gemmbook.views import stops


def labels(monkeypatch, values):
    monkeypatch.setattr(stops, "figure", lambda fig, alt: fig)
    places = {"stopped at line 1": np.arange(len(values))}
    stop = Stop("k", (0, 0, 0), (len(values), 1, 1), 1, "", 1, places, {"v": np.ma.array(values)}, {})
    return [text.get_text() for text in views.stopped(stop).axes[1].texts]


@pytest.mark.parametrize(
    "values",
    [
        131072 + np.arange(1024),
        np.float32(131072 + np.arange(32)),
        np.uint64(2**63) + np.arange(32, dtype=np.uint64),
    ],
    ids=["the largest block", "floats", "past float64"],
)
def test_whole_numbers_are_exact(monkeypatch, values):
    assert labels(monkeypatch, values) == [str(int(value)) for value in values]


def test_fractions_have_the_figures_that_tell_neighbours_apart(monkeypatch):
    assert labels(monkeypatch, [1 / 3, 2.5, np.nan, -np.inf]) == ["0.333", "2.5", "nan", "-inf"]
    assert labels(monkeypatch, [1000.25, 1000.75]) == ["1000", "1001"]


def test_a_padded_tile_has_its_numbers(monkeypatch):
    monkeypatch.setattr(stops, "figure", lambda fig, alt: fig)
    places, tile = {"stopped at line 1": np.arange(32)}, np.ma.arange(4 * 33).reshape(4, 33)
    stop = Stop("k", (0, 0, 0), (32, 1, 1), 1, "", 1, places, {}, {"tile": tile})
    assert len(views.stopped(stop).axes[1].texts) == tile.size
