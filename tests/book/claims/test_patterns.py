"""What chapters 27 and 28 say of their recorded speeds."""

import pytest
from claims import claim, experiment

# The words, a problem, two of its rows, and the bounds on the first row's time over the second's.
CLAIMS = [
    (27, "Brent-Kung is the slowest", "scan", "brent_kung", "kogge_stone", 1.05, 3),
    (27, "the most that it could reach, and it comes close", "scan", "coarsened", "copy", 2, 2.6),
    (27, "The look-back is level with CUB", "scan", "look_back", "CUB", 0.9, 1.1),
    (27, "Neither matches the copy", "scan", "CUB", "copy", 1.02, 2),
    (27, "gains about a factor of ten", "histogram", "atomic", "private", 6.7, 15),
    (27, "about a hundred on top of that", "histogram", "private", "coarsened", 67, 150),
    (27, "as fast as memory can deliver the bytes", "histogram", "coarsened", "copy", 0.85, 1.1),
    (27, "That is ahead of CUB", "histogram", "CUB", "coarsened", 1.05, 2),
    (27, "But it is several times as fast", "merge", "search", "tiled", 3, 12),
    (27, "and close to CUB's", "merge", "tiled", "CUB", 0.85, 1.2),
    (27, "about ten times as fast as one", "sort", "split", "radix", 7, 15),
    (27, "CUB is a little faster still", "sort", "radix", "CUB", 1.01, 1.3),
    (28, "The tile alone is a modest gain", "convolution", "direct", "tiled", 1.1, 2),
    (28, "about three times as fast", "convolution", "tiled", "coarsened", 2.4, 3.8),
    (28, "takes little longer than a copy", "convolution", "coarsened", "copy", 1, 1.3),
    (28, "is far behind", "convolution", "CuPy", "coarsened", 3, 30),
    (28, "in the time of about two copies", "stencil", "streamed", "copy", 1.4, 2.5),
    (28, "several times as fast as the sweeps", "stencil", "sweeps", "streamed", 3, 10),
    (28, "is level with cuSPARSE", "spmv", "balanced", "cuSPARSE", 0.9, 1.1),
    (28, "about three times as long as the copy", "spmv", "balanced", "copy", 2.4, 3.8),
]


@pytest.mark.parametrize(("chapter", "words", "problem", "first", "second", "least", "most"), CLAIMS)
def test_the_prose_agrees_with_the_table(chapter, words, problem, first, second, least, most):
    times = experiment("patterns")[problem]["ms"]
    claim(chapter, words, least <= times[first] / times[second] <= most)
