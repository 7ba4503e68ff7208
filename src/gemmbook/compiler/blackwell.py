"""Telling that a source was written for a B200, where nobody has said which GPU it is for."""

import re

from gemmbook.compiler.tokens import without_comments

TARGET = 100, "a"
# For another GPU, CUTLASS compiles these to a trap, with no complaint.
_CUTLASS_NAMES = re.compile(r"\bSM100_\w|\barch::Sm100\b|\bTMEM::Allocator")
_REFUSAL = re.compile(
    r"(?i)(tcgen05|clusterlaunchcontrol|cta_group).*(not supported on|requires \.target|only_supported)"
    r"|requires \.target sm_100"
)


def is_named_in(source: str) -> bool:
    return bool(_CUTLASS_NAMES.search(source) and _CUTLASS_NAMES.search(without_comments(source)))


def is_asked_for_in(log: str) -> bool:
    """Whether a compiler has refused one of Blackwell's instructions."""
    return bool(_REFUSAL.search(log))
