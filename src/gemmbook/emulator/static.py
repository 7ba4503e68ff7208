"""What can be said of an instruction without running it."""

from functools import cache
from typing import Any, NamedTuple

from gemmbook.emulator.datatypes import is_type
from gemmbook.emulator.jit import Code, I64s, Record
from gemmbook.emulator.regions import WINDOWS
from gemmbook.emulator.syntax import Function, Statement


class Row(NamedTuple):
    """An operand: a register's `slot`, or else the key of a `constant`, and a displacement."""

    bits: int
    slot: int = -1
    constant: object = None
    offset: int = 0
    role: str = "source"  # or "result" or "address"
    is_negated: bool = False


@cache
def _words(opcode: str) -> tuple[tuple[str, ...], list[str], list[str]]:
    parts = tuple(opcode.split("."))
    words = ("cluster" if part == "shared::cluster" else part.partition("::")[0] for part in parts)
    spaces = [word for word, part in zip(words, parts, strict=True) if word in WINDOWS and part != "cluster"]
    return parts, [part for part in parts if is_type(part)], spaces


class StaticInstruction(Record):
    """A statement at its program counter. Decoding fills in its fields, and the registers that it uses.

    `types` has the words of the opcode that name types, and `spaces` those that name state spaces, in which
    "cluster" stands for `shared::cluster`.
    """

    handler: Code
    first_row: int  # of its operands, among the kernel's
    pc: int
    target: int  # of a jump, or -1 for the end of the kernel
    numbers: I64s  # whatever else its handler needs

    # For an instruction that touches memory.
    site: int  # its number among those
    width: int  # the bytes that each lane moves
    atomic: bool  # a load or store that is meant to meet those of other threads
    is_strong: bool  # the same, or volatile
    scope: int  # 1 for an atomic of one block, and 2 for one of a cluster
    updates: bool  # the load or the store of `x[i] += y`
    returns_a_value: bool  # whether it has a result that something uses
    follows_unwritten: bool  # a load to which unwritten shared memory gives an undefined value, and no fault
    meets_barrier_first: bool  # no store to shared memory can follow it before a barrier of the whole block
    follows: int  # 1 + the pc of an access just before it, through the same pointer
    buffer: int  # where its addresses are kept
    counting: int  # see `wavefronts`

    # A check wraps the handler, and keeps here the one that it wrapped.
    gate: Code
    members: int  # the row of the mask of lanes that it waits for
    after_gate: Code
    rule: Code
    after_rule: Code
    doubted: I64s
    after_guard: Code
    after_replicas: Code
    transitions: int
    check_reads: Code
    choices: I64s
    after_choices: Code
    compares: int  # for `setp`, see `watchdog`

    def __init__(self, statement: Statement, pc: int, function: Function) -> None:
        super().__init__(pc=pc)
        self.statement, self.function = statement, function
        self.opcode, self.operands, self.line = statement.opcode, statement.operands, statement.line
        self.parts, self.types, self.spaces = _words(statement.opcode)
        self.space = self.spaces[0] if self.spaces else "generic"
        self.rows: list[Row] = []
        self.reads: set[int] = set()
        self.writes: set[int] = set()
        self.dead: tuple[int, ...] = ()  # registers that nothing needs after this instruction
        self.flops = 0  # in each lane
        self.lack: str | None = None  # what the emulator lacks to run it
        self.prints = False
        self.combines = False  # an update whose `y` comes from the same space
        self.details: Any = None  # whatever a handler in Python needs
        self.stores_to: str | None = None  # the space that it may write

    @property
    def syncs_block(self) -> bool:
        """Whether it is a barrier that waits for the whole block, however PTX spells it."""
        words = tuple(part for part in self.parts if part not in ("cta", "aligned"))
        return words in (("bar", "sync"), ("barrier", "sync")) and len(self.operands) == 1
