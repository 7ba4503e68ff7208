import json
from dataclasses import replace

import pytest

from gemmbook import measure
from gemmbook.measure import experiments, recordings, results
from gemmbook.measure.recordings import Recording

CODE = '"""About."""\n\n\ndef half(n):\n    """Halve."""\n    return n // 2  # rounding down\n'


@pytest.fixture
def recording(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "BOOK_RESULTS", tmp_path)
    made = Recording("errors", "NVIDIA H100", "2026-01-02", {"CuPy": "14"}, "", {"calls": [["é", "ok"]]})
    return replace(made, code_hash=experiments.code_hash("errors"))


def keep(recording):
    return recordings.save(recording, recordings.book_path(recording))


@pytest.mark.parametrize("name", experiments.NAMES)
def test_the_book_has_a_fresh_recording_of(name):
    assert not experiments.recorded(name).stale, f"run benchmarks/experiments.py {name} on an H100"


def test_a_recording_comes_back_whole_and_is_no_benchmark(recording):
    keep(recording)
    assert experiments.recorded("errors") == recording
    assert not experiments.recorded("errors").stale
    assert measure.recorded() == []


def test_a_recording_of_other_code_is_stale(recording):
    keep(replace(recording, code_hash="0"))
    assert experiments.recorded("errors").stale


def test_the_chapters_keep_the_h100_when_another_gpu_is_recorded(recording):
    for gpu in ("A100", "NVIDIA H100", "Tesla T4"):
        keep(replace(recording, gpu=gpu))
    assert experiments.recorded("errors").gpu == "NVIDIA H100"


def test_a_file_saved_on_windows_reads_the_same(recording):
    path = keep(recording)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert recordings.load(path) == recording


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 2}, "upgrade"), ({"data": 3}, "tables"), ({"extra": 1}, "extra")]
)
def test_a_bad_file_is_named_with_its_cause(recording, change, cause):
    path = keep(recording)
    path.write_text(json.dumps(recording.as_dict() | change))
    with pytest.raises(ValueError, match=rf"errors\.json is not a readable recording.*{cause}"):
        recordings.load(path)


def test_a_missing_recording_and_a_wrong_name_say_what_to_do(recording):
    with pytest.raises(FileNotFoundError, match=r"benchmarks/experiments\.py"):
        experiments.recorded("overlap")
    with pytest.raises(ValueError, match="the experiments are: properties"):
        experiments.recorded("nonsense")


@pytest.mark.parametrize(
    ("name", "before", "old", "new", "same"),
    [
        ("a.py", CODE, "rounding down", "down", True),
        ("a.py", CODE, "Halve.", "Divide\n    by two.", True),
        ("a.py", CODE, "\n", "\r\n", True),
        ("a.py", CODE, "// 2", "// 3", False),
        ("a.py", 'x = "#1"', "#1", "#2", False),
        ("a.cu", "int n = 2;  // two", "two", "a pair", True),
        ("a.cu", "int n = 2;  // two", "2", "3", False),
    ],
)
def test_the_hash_follows_code_and_not_comments(tmp_path, name, before, old, new, same):
    path, hashes = tmp_path / name, set()
    for text in (before, before.replace(old, new)):
        path.write_bytes(text.encode())
        hashes.add(recordings.code_hash([path]))
    assert (len(hashes) == 1) == same


def test_the_hash_covers_the_steps_that_an_experiment_launches(monkeypatch):
    from gemmbook.measure.experiments import overlap

    before = experiments.code_hash("overlap")
    monkeypatch.setattr(overlap, "JOBS", [("double_buffered(BK=8)", overlap.JOBS[0][1])])
    assert experiments.code_hash("overlap") != before
