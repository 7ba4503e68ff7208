"""The chapter's own model is run from its cells, and held to what the prose says of each stage."""

import nbformat
import pytest
from claims import CHAPTERS, about, claim, experiment

from gemmbook.measure.experiments import assorted

pytestmark = pytest.mark.slow


def measured(name):
    return experiment("assorted")["microseconds"][name]


@pytest.fixture(scope="module")
def stages():
    """For each scatter plot up to the book's estimate, each launch's ratio to its time, and its limit."""
    found, names = [], {}

    def keep(title, predictions, times):
        found.append({name: (1e6 * s / measured(name), limit) for name, (s, limit) in predictions.items()})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gemmbook.views.diagrams.estimating.against_the_clock", keep)
        for cell in nbformat.read(CHAPTERS / "26_estimating.ipynb", as_version=4).cells:
            if "## Where our model fails" in cell.source:
                return found
            if cell.cell_type == "code" and not cell.metadata.get("tags"):
                exec(cell.source, names)


def close(stage):
    return {name for name, (ratio, _) in stage.items() if 0.5 <= ratio <= 2}


def test_each_stage_mends_what_it_is_said_to(stages):
    roofline, units, waves, latency, whole = stages
    claim(26, "Fourteen launches", len(roofline) == 14)
    nearest = set(sorted(roofline, key=roofline.get)[-2:])
    claim(26, "nearest on the plain `add` and on `conflict_free`", nearest == {"add", "conflict_free"})
    claim(26, "is near the edge of the band", about(roofline["conflict_free"][0], 0.5))
    claim(26, "every point lies below the line", all(ratio < 1 for ratio, _ in roofline.values()))
    claim(26, "The large `tiled` launch has moved onto the line", about(units["tiled matmul"][0], 1))
    come_in = {"add, tiny", "add, blocks of 32", "tiled matmul, small"}
    claim(26, "Three more launches have come into the band", close(waves) - close(units) == come_in)
    starved = latency["add, 16 blocks"], latency["add, low occupancy"]
    claim(26, "both now have the right limit", {x[1] for x in starved} == {"latency"})
    claim(26, "That one is still slower than we say", starved[1][0] < 0.8)
    claim(26, "More than half of the launches are now close", len(close(whole)) > 7)
    strays = {"naive matmul", "transpose", "histogram", "sines", "conflict_free, large tile"}
    claim(26, "Five launches are still far below", {name for name in whole if whole[name][0] < 0.4} == strays)
    claim(26, "about four times the passes", about(1 / whole["naive matmul"][0], 4))


def test_the_large_tile(stages):
    usual, large = "conflict_free", "conflict_free, large tile"
    predicted = {name: stages[-1][name][0] * measured(name) for name in (usual, large)}
    claim(26, "thinks it every bit as fast as the usual one", predicted[large] < 1.05 * predicted[usual])
    claim(26, "It is really about ten times slower", about(measured(large) / measured(usual), 10))


def test_one_long_thread():
    claim(
        26, "cannot end before its slowest thread", measured("sines, one long thread") > 3 * measured("sines")
    )
    each = assorted.lopsided()
    found = 1e6 * each.kernel.estimate(each.grid, each.block, each.arrays).seconds
    claim(26, "The book's estimate finds it here", about(found, measured(each.name)))
