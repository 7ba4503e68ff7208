"""`Variant`: a kernel's file, with the types and constants that it is to be compiled for."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gemmbook.compiler import sources
from gemmbook.errors import CompileError
from gemmbook.plan import edits
from gemmbook.runtime import Kernel
from gemmbook.runtime.triton_kernel import TritonKernel

_DECLARATION = re.compile(r"^constexpr int [^;]*;|^[A-Z]+ = \d+\n|\w+: tl\.constexpr = \d+.", re.MULTILINE)
_NUMBER = re.compile(r"\b([A-Z_][A-Z_\d]*)((?:: tl\.constexpr)? = )(\d+)(?=[,;)\n])")
_ASSERTION = re.compile(r'error: static assertion failed with "(.*)"\n(.*)')
_STATED = re.compile(r'static_assert\((.*), "(.*)"\);')
_SHARED = re.compile(r"too much shared data \((0x\w+) bytes, (0x\w+) max\)")


class Variant(NamedTuple):
    """A file in kernels/, named after its kernel, with its element types and any changed constants."""

    path: Path
    types: tuple[tuple[str, object], ...]
    overrides: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, path: Path, types: Mapping[str, object], overrides: Mapping[str, int] = {}) -> "Variant":
        edits.watch(_folder_of(path))
        return cls(path, tuple(types.items()), tuple(overrides.items()))

    @property
    def label(self) -> str:
        """The kernel's name, with the changed constants."""
        return f"{self.path.stem}({', '.join(f'{name}={value}' for name, value in self.overrides)})"

    def source(self) -> str:
        """The text as it is on disk now, with the changed constants."""
        return with_constants(_text(self.path, edits.stamp_of(self.path)), self.overrides)

    def compile(self, arch: int, look: Callable[[], None] = edits.look) -> Kernel:
        """`look` notices edits to the headers. One to the kernel's own file is always seen."""
        look()
        return _compile(self, arch, edits.stamp_of(self.path))


@lru_cache(maxsize=256)
def _folder_of(path: Path) -> Path:
    return path.parent


@lru_cache(maxsize=256)
def _text(path: Path, stamp: object) -> str:
    return sources.read(path)


@edits.until_edited
def _compile(variant: Variant, arch: int, stamp: object) -> Kernel:
    path, source = variant.path, variant.source()
    if path.suffix == ".py":
        return TritonKernel(source, path, dict(variant.types), arch)
    try:
        return Kernel(source, path.stem, defines=dict(variant.types), arch=arch, _path=path)
    except CompileError as error:
        if variant.overrides and (rule := _broken_rule(error.log, source)):
            raise CompileError(f"{variant.label} breaks a rule: {rule}.\n\n{error}", log=error.log) from None
        raise


@lru_cache(maxsize=1024)
def read_constants(source: str) -> dict[str, int]:
    """Every top-level `constexpr int NAME = number`; in Triton, `NAME = number` and each `tl.constexpr`."""
    return {name: int(value) for name, _, value in _NUMBER.findall("".join(_DECLARATION.findall(source)))}


@lru_cache(maxsize=1024)
def with_constants(source: str, overrides: tuple[tuple[str, int], ...]) -> str:
    values = dict(overrides)

    def number(match: re.Match[str]) -> str:
        return f"{match[1]}{match[2]}{values.get(match[1], match[3])}"

    return _DECLARATION.sub(lambda declaration: _NUMBER.sub(number, declaration[0]), source)


def _broken_rule(log: str, source: str) -> str | None:
    """Which rule of `source` its constants break. The first error in `log` is often only a consequence."""
    if failed := _ASSERTION.search(log):
        if not (stated := _STATED.search(failed[2])):
            return failed[1]
        condition, words = stated.groups()
        named = re.findall(r"\w+", condition)
        values = ", ".join(f"{name} = {n}" for name, n in read_constants(source).items() if name in named)
        return f"{words}, so it needs {condition}" + (f", but has {values}" if values else "")
    if shared := _SHARED.search(log):
        needed, most = (int(number, 16) for number in shared.groups())
        return f"a block has {most:,} bytes of shared memory, but its tiles need {needed:,}"
    return None
