"""The meaning of PTX's register-only instructions, as functions that emit the code for a warp's lanes."""

from functools import cache

from . import bits, blackwell, compare, convert, floating, integer, narrow  # noqa: F401 (they register)
from .operation import BUILDERS, Opcode, Operation

__all__ = ["Operation", "lookup"]


@cache
def lookup(opcode: str, n_sources: int) -> Operation | None:
    """The operation for a dotted opcode such as "fma.rn.f32", or None if any part of it is not modelled."""
    name = opcode.partition(".")[0]
    for builder in BUILDERS[name]:
        parsed = Opcode(opcode)
        operation = builder.build(parsed) if parsed.type in builder.types else None
        if operation and not parsed.unread and len(operation.sources) - operation.reads_carry == n_sources:
            return operation
    return None
