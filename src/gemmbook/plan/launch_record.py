"""What a measurement launched: the kernels' sources, their grids and blocks, and their arguments.

A measurement's `code_hash` is of the compiled code, and so holds for one compiler. The sources are kept under
that hash, which lets any other compiler build both them and today's, and compare the two.
"""

import contextlib
import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gemmbook.compiler import cache, sources, triton
from gemmbook.compiler.fingerprint import fingerprint
from gemmbook.compiler.tokens import without_comments
from gemmbook.compiler.unit import TranslationUnit
from gemmbook.plan import edits
from gemmbook.plan.launches import Call, Mapped, Plan, Pointing
from gemmbook.plan.operands import View
from gemmbook.plan.variants import read_constants, with_constants
from gemmbook.runtime.device import Device
from gemmbook.store import RecordFormat, data_folder, replacing

BOOK_CODE = (Path(__file__).parents[1] / "_results").resolve() / "code"


class Sources(NamedTuple):
    """A kernel's `main` file and its headers, with no comments, and the folders that `#include` searches."""

    main: str
    include: tuple[str, ...]
    files: tuple[tuple[str, str], ...]  # the path and text of each

    @property
    def text(self) -> str:
        return dict(self.files)[self.main]


@dataclass(frozen=True)
class Code:
    """All that decides a kernel's instructions, but for the compiler. Today's code also has its `path`."""

    sources: Sources
    name: str
    defines: tuple[tuple[str, str], ...]
    constants: tuple[tuple[str, int], ...]
    arch: int
    path: Path | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls,
        path: Path,
        name: str,
        arch: int,
        defines: Iterable[tuple[str, object]] = (),
        constants: Iterable[tuple[str, int]] = (),
    ) -> Self:
        edits.watch(path.parent)
        macros = tuple((key, str(int(value) if isinstance(value, bool) else value)) for key, value in defines)
        found = _sources(path, macros)
        changed = sorted(set(constants) - read_constants(found.text).items())
        return cls(found, name, macros, tuple(changed), arch, path)


class LaunchRecord(NamedTuple):
    """Each launch's code, with a hash of its shape and arguments, and the GPU that they were planned for."""

    launches: tuple[tuple[Code, str], ...]
    arch: int
    multiprocessors: int

    @classmethod
    def of(cls, device: Device, plans: Iterable[Plan], others: Iterable[Code] = ()) -> Self:
        """`others` are kernels that are launched by hand, and so are known by their code alone."""
        calls = [call for plan in plans for call in plan.calls]
        launches = [(code_of(call, device.arch), _shape_and_arguments(call)) for call in calls]
        return cls((*launches, *((code, "") for code in others)), device.arch, device.multiprocessors)

    def code_hash(self) -> str:
        """Compiles whatever is not in the cache. `keep` can afterwards save the record under this hash."""
        found = _hash(json.dumps([(compiled(code), rest) for code, rest in self.launches]))
        _hashed[found] = self
        return found


_hashed: dict[str, LaunchRecord] = {}


def code_hash(plan: Plan) -> str:
    return LaunchRecord.of(plan.device, [plan]).code_hash()


def code_of(call: Call, arch: int) -> Code:
    variant = call.variant
    return Code.of(variant.path, variant.path.stem, arch, variant.types, variant.overrides)


@lru_cache(maxsize=4096)
def compiled(code: Code) -> str:
    """The code's fingerprint under the compiler that is installed."""

    def built(path: Path, include: Iterable[Path] = ()) -> str:
        text = with_constants(sources.read(path), code.constants)
        if path.suffix == ".py":
            return fingerprint(triton.compile_file(text, path, dict(code.defines), code.arch)[0])
        unit = TranslationUnit.of(text, code.name, path, include, dict(code.defines), (code.arch, ""))
        return fingerprint(cache.build(unit))

    if code.path:
        return built(code.path)
    with tempfile.TemporaryDirectory() as folder:
        for name, text in code.sources.files:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, encoding="utf-8")
        include = [path for name in code.sources.include if (path := Path(folder, name)).is_dir()]
        return built(Path(folder, code.sources.main), include)


def without_layout(text: str) -> str:
    """Source text less its comments and blank lines, so that editing those calls for no compiler."""
    return re.sub(r"(?<![\\\s])\s*\n", "\n", without_comments(text)).lstrip()


@edits.until_edited
def _sources(path: Path, defines: tuple[tuple[str, str], ...]) -> Sources:
    def place(path: Path) -> str:
        path, kernels = path.resolve(), sources.KERNELS.resolve()
        inside = path.is_relative_to(kernels)
        return (path.relative_to(kernels) if inside else Path("elsewhere", *path.parts[1:])).as_posix()

    if path.suffix == ".py":
        return Sources(place(path), (), ((place(path), sources.read(path)),))
    reach = TranslationUnit.of(sources.read(path), path.stem, path, defines=dict(defines)).snapshot
    assert reach is not None
    paths = [path, *(header for header, _ in reach.files[1:])]
    files = tuple(sorted((place(each), without_layout(sources.read(each))) for each in paths))
    return Sources(place(path), tuple(map(place, sources.library_folders())), files)


def _shape_and_arguments(call: Call) -> str:
    def plain(value: Any) -> Any:
        """Numbers with no names. A pointer is a place in one of the plan's buffers."""
        match value:
            case View():
                return [value.buffer, value.offset]
            case Mapped():
                dtype, *rest, swizzle_unit, padded = astuple(value.tiling)
                # Saved measurements were hashed without Blackwell's two fields, so those count only if set.
                rest += [swizzle_unit, padded] if (swizzle_unit, padded) != (16, False) else []
                return plain((value.view, (dtype.name, *rest)))
            case Pointing():
                return plain((*value.views.values(), value.data))
            case np.ndarray() | np.generic():
                return plain(value.tolist())
            case tuple() | list():
                return [plain(each) for each in value]
        return int(value) if isinstance(value, bool | float) and float(value).is_integer() else value

    grid, block = ((*shape, 1, 1)[:3] for shape in (call.grid, call.block))
    return _hash(repr(plain((grid, block, call.cluster, call.shared_bytes, call.args))))[:12]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


# A folder of code has launches/<code_hash>, and in texts/ each source file and each list of them, by content.
_FORMAT = RecordFormat("launch record", 1, dict)


def own_folder() -> Path:
    return data_folder() / "code"


def kept(code_hash: str) -> Iterator[LaunchRecord]:
    """This process's record under the hash, the user's and the book's. A damaged one is passed over."""
    if code_hash in _hashed:
        yield _hashed[code_hash]
    for folder in (own_folder(), BOOK_CODE) if code_hash.isalnum() else ():
        with contextlib.suppress(OSError, LookupError, TypeError, ValueError):
            yield _read(folder, code_hash)


def keep(code_hashes: Iterable[str], folder: Path) -> None:
    """Save the records of measurements that are being saved, so far as they are known."""
    for code_hash in code_hashes:
        if record := next(kept(code_hash), None):
            write(record, folder, code_hash)


def keep_own(code_hashes: Iterable[str]) -> None:
    """A measurement that is saved elsewhere is worth having even if the data folder cannot be written."""
    with contextlib.suppress(OSError):
        keep(code_hashes, own_folder())


def write(record: LaunchRecord, folder: Path, code_hash: str) -> None:
    def stored(text: str) -> str:
        path = folder / "texts" / _hash(text)
        if not path.exists():
            with replacing(path) as draft:
                draft.write_text(text, encoding="utf-8")
        return path.name

    codes = list(dict.fromkeys(code for code, _ in record.launches))
    lists = {
        each: stored(json.dumps([each.main, each.include, {name: stored(text) for name, text in each.files}]))
        for each in {code.sources for code in codes}
    }
    fields = {
        "arch": record.arch,
        "multiprocessors": record.multiprocessors,
        "kernels": [[lists[code.sources], code.name, code.defines, code.constants] for code in codes],
        "launches": [[codes.index(code), rest] for code, rest in record.launches],
    }
    with replacing(folder / "launches" / code_hash) as draft:
        draft.write_text(json.dumps(_FORMAT.stamped(fields)) + "\n", encoding="utf-8")


def prune(folder: Path, code_hashes: Iterable[str]) -> None:
    """Delete all that these measurements have no use for."""
    used = {folder / "launches" / code_hash for code_hash in code_hashes}
    for path in [path for path in used if path.exists()]:
        for name, *_ in _FORMAT.read(path)["kernels"]:
            *_, files = json.loads((folder / "texts" / name).read_bytes())
            used.update(folder / "texts" / each for each in (name, *files.values()))
    for path in {*folder.glob("launches/*"), *folder.glob("texts/*")} - used:
        path.unlink()


def _read(folder: Path, code_hash: str) -> LaunchRecord:
    fields = _FORMAT.read(folder / "launches" / code_hash)
    arch = fields["arch"]
    codes = [
        Code(_read_sources(folder / "texts" / texts), name, _pairs(defines), _pairs(constants), arch)
        for texts, name, defines, constants in fields["kernels"]
    ]
    return LaunchRecord(
        tuple((codes[n], rest) for n, rest in fields["launches"]), arch, fields["multiprocessors"]
    )


def _pairs(pairs: list[list[Any]]) -> tuple[tuple[str, Any], ...]:
    return tuple(dict(pairs).items())


@lru_cache(maxsize=256)
def _read_sources(path: Path) -> Sources:
    main, include, files = json.loads(path.read_bytes())
    if any(Path(name).is_absolute() or ".." in Path(name).parts for name in (main, *files)):
        raise ValueError(f"{path} names a file outside its own folder")
    if main not in files:
        raise ValueError(f"{path} lacks {main}")
    texts = tuple((name, path.with_name(text).read_text(encoding="utf-8")) for name, text in files.items())
    return Sources(main, tuple(include), texts)
