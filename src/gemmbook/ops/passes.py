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
    for path in (_path(folder, step, arch) for folder in (_own_folder(), BOOK_PASSES)):
        try:
            record = _load(path)
        except (OSError, ValueError) as error:  # it may have told of a failure
            advice = "`gemmbook qualify` writes it again"
            warnings.warn(f"{step.name} counts as not passed, since {error}. {advice}.", stacklevel=2)
            return False
        if record and record.source_hash == _source_hash(step, arch):
            return record.passed is True
    return False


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
    return FORMAT.read(path) if path.exists() else None
