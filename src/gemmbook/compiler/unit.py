"""What goes into the compiler."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from gemmbook.compiler import includes, signature, sources, stand_ins, toolchain
from gemmbook.compiler.program import target_name
from gemmbook.gpus import B200, H100, architecture

Folders = Iterable[str | os.PathLike[str]] | os.PathLike[str]


def _folders(include: Folders) -> list[Path]:
    folders = [Path(each) for each in ([include] if isinstance(include, str | os.PathLike) else include)]
    for folder in folders:
        if not folder.is_dir():
            raise NotADirectoryError(
                f"{folder} is given as a folder for #include, but there is no such folder"
            )
    return [folder.absolute() for folder in folders]


def _working_folder() -> tuple[Path, ...]:
    try:
        return (Path.cwd(),)
    except FileNotFoundError:
        return ()


@dataclass(frozen=True)
class TranslationUnit:
    """One kernel of one source, to be compiled for one architecture."""

    source: str
    name: str
    defines: tuple[tuple[str, str], ...]
    arch: int
    filename: str
    folders: tuple[Path, ...]  # searched by #include, before the installed headers
    suffix: str = ""  # the "a" of sm_100a
    # Where the source's own #include "..." looks first, if not in the first of `folders`.
    near: tuple[Path, ...] = field(default=(), compare=False)
    snapshot: includes.Reach | None = field(default=None, compare=False)  # see `pinned`
    linked: tuple["TranslationUnit", ...] = ()  # the files that define device code which this one declares
    is_relocatable: bool = False  # whether it is one of several that are linked

    @classmethod
    def of(
        cls,
        source: str,
        name: str,
        path: Path | None = None,
        include: Folders = (),
        defines: Mapping[str, object] | None = None,
        target: tuple[int, str] = (H100.arch, ""),
    ) -> Self:
        """A pinned unit from what a reader gives. `path` is the source's file, if any, and is absolute."""
        macros = {key: str(int(v) if isinstance(v, bool) else v) for key, v in (defines or {}).items()}
        folders = (*([path.parent] if path else []), *_folders(include), *sources.library_folders())
        near = (*folders, *_working_folder()) if path else _working_folder()
        filename, (arch, suffix) = path.name if path else "kernel.cu", target
        unit = cls(source, name, tuple(sorted(macros.items())), arch, filename, folders, suffix, near)
        return unit.pinned().for_arch(arch)

    def for_arch(self, arch: int) -> Self:
        """The unit for a device of `arch`. One that includes tcgen05.cuh needs that GPU's own instructions.

        The emulator asks for an H100's code, and is then given a B200's. A unit that includes
        block_conversions.cuh runs anywhere, but from Blackwell on it gets the instructions that convert.
        """
        headers = {path.name for path, _ in (self.snapshot or self.reach()).files[1:]}
        if "tcgen05.cuh" in headers:
            arch = B200.arch if arch == H100.arch else arch
            if architecture(arch).has("tcgen05"):
                return replace(self, arch=arch, suffix=self.suffix or "a")
            return replace(self, arch=arch, suffix="")
        if "block_conversions.cuh" in headers:
            return replace(self, arch=arch, suffix=(self.suffix or "a") * (arch >= B200.arch))
        return replace(self, arch=arch)

    def linked_with(self, paths: Iterable[str | os.PathLike[str]], include: Folders) -> Self:
        """With the device code of these files too. Each is given an empty kernel, to be compiled for."""
        linked = []
        for file in (Path(path).absolute() for path in paths):
            source = f"{sources.read(file)}\n__global__ static void gemmbook_linked() {{}}\n"
            unit = self.of(source, "gemmbook_linked", file, include, dict(self.defines))
            linked.append(replace(unit, is_relocatable=True))
        return replace(self, linked=tuple(linked), is_relocatable=bool(linked))

    @property
    def target(self) -> str:
        return target_name(self.arch, self.suffix)

    @property
    def label(self) -> str:
        """The file's name as the compiler and the PTX have it, for they cannot spell every name."""
        return re.sub(r"[^\w .+-]", "_", self.filename, flags=re.ASCII)

    def text(self) -> str:
        """All that the compiler is given to read."""
        # Not -D, which would also apply to NVRTC's own header, where names such as T are in use.
        macros = "".join(f"#define {name} {value}\n" for name, value in self.defines)
        return f'{macros}#line 1 "{self.label}"\n{self.source}\n{signature.PROBE}'

    def options(self) -> list[str]:
        """The compiler's options that shape the code, but for the target."""
        language = ["-std=c++20", "-enable-tile"] if sources.is_tile(self.source) else ["-std=c++17"]
        relocatable = ["-rdc=true"] * self.is_relocatable
        return [*language, "-default-device", "-lineinfo", "--ptxas-options=-v", *relocatable]

    def reach(self) -> includes.Reach:
        """The headers that the source reaches, as they are on the disk now."""
        shadows = {
            name
            for own in self.folders
            for installed in toolchain.include_folders()
            for name in includes.shadows(own, installed)
        }
        shadows.update(stand_ins.replaced_in(self.folders))
        near = self.near or (*self.folders, sources.INCLUDE)[:1]
        return includes.reach(self.source, self.defines, near, self.folders, sorted(shadows))

    def pinned(self) -> Self:
        """The unit with its headers read once and for all, for this architecture and any other."""
        return self if self.snapshot else replace(self, snapshot=self.reach())

    def refuse_wide_text(self) -> None:
        """For when the compiler has failed. Until then a header may be one that an `#if` passes over."""
        sources.refuse_wide_text(self.filename, self.source)
        for path, text in (self.snapshot or self.reach()).files[1:]:
            if text != includes.UNREADABLE:
                sources.refuse_wide_text(path.name, text)

    def is_stale(self) -> bool:
        """Whether the compiler would read headers other than those that were pinned."""
        is_changed = self.snapshot is not None and not self.snapshot.plain and self.snapshot != self.reach()
        return is_changed or any(each.is_stale() for each in self.linked)

    def key(self, reach: includes.Reach) -> str:
        """Names the code in a cache, beside the target and the toolchain. It holds no path."""
        identity = [self.text(), self.name, self.arch, self.options(), stand_ins.HEADERS, reach.digest]
        identity += [each.key(each.snapshot or each.reach()) for each in self.linked]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]


def parse_defines(settings: Iterable[str]) -> dict[str, str]:
    """Macros from "NAME=VALUE", or from "NAME" for the value 1."""
    return {name: value if equals else "1" for name, equals, value in (s.partition("=") for s in settings)}
