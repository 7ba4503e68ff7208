"""Records that a step has passed its tests on a GPU. "auto" may choose one that `needs_pass` only with one.

A pass holds for one compute capability, and lapses when the code of the kernel or of a header changes.
"""

import datetime
import hashlib
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

from gemmbook.ops.steps import Step
from gemmbook.plan import edits, launch_record
from gemmbook.runtime.device import Device
from gemmbook.store import RecordFormat, data_folder

BOOK_PASSES = launch_record.BOOK_CODE.parent / "passes"


@dataclass(frozen=True)
class Pass:
    passed: bool
    gpu: str
    date: str
    source_hash: str


FORMAT = RecordFormat("pass", 1, lambda fields: Pass(**fields))


def allows(step: Step, arch: int) -> bool:
    """Whether "auto" and the tuner may use `step` on a GPU of `arch`."""
    if not step.needs_pass or not step.supports(arch):
        return step.supports(arch)
    found = filter(None, (_load(_path(folder, step, arch)) for folder in (_own_folder(), BOOK_PASSES)))
    return next(
        (each.passed is True for each in found if each.source_hash == _source_hash(step, arch)), False
    )


def save(step: Step, gpu: Device, *, passed: bool, in_book: bool = False) -> None:
    """A user's own record comes before the book's, so a failure here outweighs a pass there."""
    record = Pass(passed, gpu.name, datetime.date.today().isoformat(), _source_hash(step, gpu.arch))
    for folder in [_own_folder(), *[BOOK_PASSES] * in_book]:
        FORMAT.write(_path(folder, step, gpu.arch), asdict(record))
    edits.forget()  # plans, and what `_load` has read


def _own_folder() -> Path:
    return data_folder() / "passes"


def _path(folder: Path, step: Step, arch: int) -> Path:
    return folder / f"sm_{arch}" / f"{step.op}-{step.name}.json"


def _source_hash(step: Step, arch: int) -> str:
    """Of the kernel's file and its headers, less their comments."""
    files = launch_record.Code.of(step.path, step.name, arch).sources.files
    return hashlib.sha256(repr(files).encode()).hexdigest()[:24]


@edits.until_edited
def _load(path: Path) -> Pass | None:
    try:
        return FORMAT.read(path) if path.exists() else None
    except (OSError, ValueError) as error:
        warnings.warn(f"ignoring the pass in {path}: {error}", stacklevel=2)
        return None
