"""Plant one mistake at a time in the book's own kernels, wherever it fits. The checker must find each."""

import re

import pytest
from checker.plain import COPY, NAIVE, REGISTERS, TILED, TRANSPOSE

import gemmbook as gb
from gemmbook.checker.judge import judge
from gemmbook.checker.submission import Submission

SLIPS = [
    (r" < ", " <= "),
    (r" <= ", " > "),
    (r" >= ", " > "),
    (r" && ", " || "),
    (r" \|\| ", " && "),
    (r"(?<=sum) \+= |(?<=\]) \+= ", " = "),
    (r"(?<=\]) = (?=sum)", " += "),
    (r" \+ ", " - "),
    (r"\bM\b", "N"),
    (r"\bN\b", "M"),
    (r"\bK\b", "N"),
    (r"\.x\b", ".y"),
    (r"\.y\b", ".x"),
    (r"\[y\]\[x\]", "[x][y]"),
    (r"\bk0 \+ ", ""),
    (r"= 0;", "= 1;"),
    (r"0\.0f;", "1.0f;"),
    (r"float(?= sum)", "int"),
    (r"__syncthreads\(\);", ""),
    (r"if \([^;{]*?\)(?= return|\s+C\[| held| \*to)", "if (true)"),
]

# The only mutants that may pass, and why.
HARMLESS = {
    "k0 <= K": "one more tile, which is all zeros",
    ": 1.0f;": "past the end of k, the other tile's zeros cancel it; past an edge, the sum is never stored",
    "i <= TM; i++) acc": "past a register array: undefined, and the compiler drops the extra turn",
    "i <= TM; i++) {": "likewise",
    "i <= SHARE; i++, from": "likewise",
    "i <= SHARE; i++) tile": "likewise",
}


def mutants(plain):
    source = plain.source
    body = source.index("{", source.index("__global__"))
    for pattern, new in SLIPS:
        for found in re.compile(pattern).finditer(source, body):
            if plain.op == "copy" and new == "M":
                continue
            mutant = source[: found.start()] + new + source[found.end() :]
            line = mutant.splitlines()[source.count("\n", 0, found.start())].strip()
            yield pytest.param(plain, mutant, line, id=f"{plain.op}/{plain.name}: {line or found[0]}")


def verdict(plain, source):
    return judge(Submission.each(gb.Kernel(source, plain.name), plain.op, plain.block, plain.grid))[0]


KERNELS = NAIVE, TILED, REGISTERS, TRANSPOSE, COPY


@pytest.mark.slow
@pytest.mark.parametrize("plain", KERNELS, ids=lambda plain: f"{plain.op}/{plain.name}")
def test_the_original_passes(plain):
    assert verdict(plain, plain.source).ok


@pytest.mark.parametrize(("plain", "source", "line"), [each for plain in KERNELS for each in mutants(plain)])
def test_a_mutant_fails_unless_it_is_harmless(plain, source, line):
    report = verdict(plain, source)
    if report.ok:
        assert any(text in line for text in HARMLESS)
    else:
        assert report.failure.kind != "unjudged"
        assert report.failure.line or (report.failure.mistake and report.failure.picture), report


@pytest.mark.slow
def test_tiles_that_lack_shared_are_named_even_if_they_start_as_zeros():
    source, changed = re.subn(r"__shared__ (.*\]);", r"\1 = {};", TILED.source, count=1)
    assert changed
    assert "lacks __shared__" in verdict(TILED, source).failure.mistake
