"""Finding a class's files in a folder, so that no student is left out without a word."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gemmbook.checker.python_files import is_python, looks_like_an_answer

_NO_ONES_WORK = {"__pycache__", "__MACOSX"}
_BESIDE_ANSWERS = {".h", ".hpp", ".cuh", ".md", ".csv"}  # headers, statements and marks
_WRAPPED = {".cu", ".zip", ".tar", ".tgz", ".7z", ".rar"}  # as in ada.cu.txt, or ada.tar.gz


def submitted(root: Path, remark: Callable[[str], object], names: Sequence[str] = ()) -> list[Path]:
    """The .cu and .py files at any depth, through links too.

    A .py file is left out if it shows no sign of being an answer, such as a function with one of these
    `names`, and lies in a student's folder that has one, or beside .cu files.

    A folder that cannot be read is listed as if it were one, and so is a broken link that may stand for a
    folder. They are then marked as unreadable.
    """
    followed: set[Path] = set()

    def search(folder: Path, above: tuple[Path, ...], is_linked: bool) -> Iterator[Path]:
        try:
            # Archives from a Mac, and Jupyter's checkpoints, hold hidden copies.
            entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
        except OSError:
            yield folder
            return
        scripts = [path for path in entries if is_python(path) and not os.path.isdir(path)]
        answers = [path for path in scripts if looks_like_an_answer(path, *names)]
        if not any(path.suffix.lower() == ".cu" for path in entries) and (folder == root or not answers):
            answers = scripts
        for path in entries:
            if path in scripts and path not in answers:
                remark(f"{path} is passed over: it does not look like an answer.")
            if path.name in _NO_ONES_WORK:
                continue
            if not os.path.isdir(path):
                is_lost = not os.path.exists(path) and (folder == root or not path.suffix)
                if is_lost or path.suffix.lower() == ".cu" or path in answers:
                    yield path
                elif path not in scripts and _may_be_work(path, is_at_top=folder == root):
                    remark(f"{path} is not marked: it is no .cu or .py file. Unpack or rename it.")
                continue
            real, is_link = path.resolve(), path.is_symlink()
            # Two students may link to one folder. Links among links would multiply without bound.
            if any(each.is_relative_to(real) for each in above) or (
                is_link and is_linked and real in followed
            ):
                remark(f"{path} is passed over: it leads back to {real}.")
                continue
            followed.add(real)
            found = list(search(path, (*above, real), is_linked or is_link))
            if folder == root and not found:
                remark(f"{path} holds no .cu file and no .py file.")
            yield from found

    return list(search(root, (root.resolve(),), is_linked=False))


def _may_be_work(path: Path, *, is_at_top: bool) -> bool:
    """Whether a file of another kind may be all that some student handed in."""
    is_wrapped = any(suffix.lower() in _WRAPPED for suffix in path.suffixes)
    return is_wrapped or (is_at_top and path.suffix.lower() not in _BESIDE_ANSWERS)
