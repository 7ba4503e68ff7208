"""Chapter 19's sentences about its chart of error against speed."""

import pytest
from claims import about, claim, experiment, level, recorded

DATA = "normal", "positive"


@pytest.fixture(scope="module")
def paths():
    return experiment("precision")["paths"]


def test_the_paths_that_cublas_has(paths):
    for name in "float32", "TF32", "float16", "bfloat16", "FP8":
        ours, theirs = paths[f"{name}, ours"], paths[f"{name}, cuBLAS"]
        same_error = all(ours[data] == pytest.approx(theirs[data], rel=0.05) for data in DATA)
        claim(19, "we have its error", same_error)
        claim(19, "and about its speed", 0.85 < theirs["ms"] / ours["ms"] < 1.15)


def test_its_float32_baseline_is_that_of_the_earlier_chapters(paths):
    assert level(paths["float32, cuBLAS"]["ms"] / recorded("auto").baseline_ms)


def test_the_split(paths):
    split, plain = paths["split, ours"], paths["float32, cuBLAS"]
    claim(19, "about three times as fast", 2.6 < plain["ms"] / split["ms"] < 3.6)
    claim(19, "a quarter of the error or less", all(4 * split[data] <= plain[data] for data in DATA))


def test_promotion(paths):
    plain, split = paths["float32, cuBLAS"], paths["split, unpromoted"]
    fp8, bare = paths["FP8, ours"], paths["FP8, unpromoted"]
    claim(
        19,
        "It is nearly free",
        paths["split, ours"]["ms"] < 1.15 * split["ms"] and fp8["ms"] < 1.15 * bare["ms"],
    )
    claim(19, "ten times worse than float32 or more", all(split[data] > 10 * plain[data] for data in DATA))
    claim(19, "normal data hides the damage", bare["normal"] < 1.05 * fp8["normal"])
    claim(19, "thirty times as large", about(bare["positive"] / fp8["positive"], 30))
