"""What a cubin says of its kernel, for compilers that print no report as ptxas does."""

import io
import struct
from collections.abc import Iterator
from typing import Any

from elftools.elf.elffile import ELFFile

# The records of the .nv.info sections that are read here, by the names that cuobjdump prints.
_REQNTID, _FRAME_SIZE, _REGCOUNT = 0x10, 0x11, 0x2F
_SIZED = 4  # the format of a record whose header gives the length of its value


class Cubin:
    """The machine code of one kernel, `entry`, and of the functions that it calls."""

    def __init__(self, data: bytes, entry: str) -> None:
        self._elf: Any = ELFFile(io.BytesIO(data))
        self._entry = entry

    @property
    def registers(self) -> int:
        return self._largest(_REGCOUNT)

    @property
    def stack_bytes(self) -> int:
        return self._largest(_FRAME_SIZE)

    @property
    def required_threads(self) -> int:
        return next(self._records(f".nv.info.{self._entry}", _REQNTID))[0]

    @property
    def shared_bytes(self) -> int:
        """The static shared memory. From sm_90 on, this includes the system's share."""
        section = self._elf.get_section_by_name(f".nv.shared.{self._entry}")
        return section["sh_size"] if section else 0

    def _largest(self, kind: int) -> int:
        return max((value for _function, value in self._records(".nv.info", kind)), default=0)

    def _records(self, section: str, kind: int) -> Iterator[tuple[int, ...]]:
        """The value of each record of that kind, as 32-bit words."""
        data, at = self._elf.get_section_by_name(section).data(), 0
        while at < len(data):
            form, found, size = struct.unpack_from("<BBH", data, at)
            size = size if form == _SIZED else 0
            if found == kind:
                yield struct.unpack_from(f"<{size // 4}I", data, at + 4)
            at += 4 + size
