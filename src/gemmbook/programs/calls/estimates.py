"""A program's launches on the clock of the estimate's model."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gemmbook.gpus import CARDS
from gemmbook.programs.session import ProgramSession

if TYPE_CHECKING:
    from gemmbook.estimator import Estimate


@dataclass
class Clock:
    """The estimated `seconds` of all the GPU's work so far, one after another."""

    seconds: float = 0
    known: dict[Hashable, float] = field(default_factory=dict)

    def advance(self, s: ProgramSession, key: Hashable, estimate: Callable[[], "Estimate"]) -> None:
        """A launch with the same kernel, shape and arguments as an earlier one is taken to last as long."""
        if key not in self.known:
            try:
                found = estimate()
            except ValueError as refusal:
                self.known[key], text = 0, f"Event times leave out a launch: {refusal}."
            else:
                self.known[key] = found.seconds
                text = repr(found) if s.is_new((found.kernel, found.limit)) else found.headline
            if s.options.say:
                s.options.say(text)
        self.seconds += self.known[key]


def count_operator(
    s: ProgramSession, nbytes: int, flops: float = 0, tensor_core_bytes: int | None = None
) -> None:
    """Work that the GPU does outside the program's own kernels, such as a copy within its memory."""
    seconds = CARDS[s.options.estimate_for or "h100"].operator_seconds(nbytes, flops, tensor_core_bytes)
    s.unit(Clock).seconds += seconds
    if s.options.on_operator:
        s.options.on_operator(seconds)
