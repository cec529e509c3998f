"""Which file accesses make a stored result stale."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from bench.storage.input_files import FileTracker, find_changed_file


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("weights.npy", [1])


def track_accesses(function) -> dict[str, str]:
    """Return the digests of the files that `function` reads."""
    tracker = FileTracker()
    with tracker.track_accesses():
        function()
    return tracker.compute_digests([])


@pytest.mark.parametrize(
    ("access", "changed_file"),
    [
        (lambda: np.load("weights.npy"), "weights.npy"),
        (lambda: np.load("weights.npy", mmap_mode="r"), "weights.npy"),
        (lambda: np.fromfile("weights.npy", np.uint8), "weights.npy"),
        (lambda: os.close(os.open(b"weights.npy", os.O_RDONLY)), "weights.npy"),
        (lambda: Path("new.npy").exists(), "new.npy"),
        (lambda: list(Path().glob("*.npy")), "new.npy"),
    ],
)
def test_change_to_accessed_path_is_detected(access, changed_file):
    digests = track_accesses(access)
    np.save("weights.npy", [1])
    assert find_changed_file(digests) is None
    np.save(changed_file, [2])
    assert find_changed_file(digests)


def test_retargeted_symbolic_link_is_detected():
    np.save("other.npy", [2])
    link = Path("latest.npy")
    link.symlink_to("weights.npy")
    digests = track_accesses(lambda: np.load(link))
    link.unlink()
    link.symlink_to("other.npy")
    assert find_changed_file(digests) == str(link.absolute())


def test_file_modified_after_reading_is_never_current():
    assert find_changed_file(
        track_accesses(lambda: np.save("weights.npy", [*np.load("weights.npy"), 2]))
    )


def test_outputs_are_not_inputs():
    def write_outputs():
        Path("log.txt").exists()
        with Path("log.txt").open("a") as log:
            log.write("step")
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "scratch").write_text("1")
            Path(directory, "scratch").read_text()

    original_stat = os.stat
    assert track_accesses(write_outputs) == {}
    assert os.stat is original_stat
