"""Commands read solutions from solutions.zip as they do from solutions/."""

import shutil

import pytest

import bench
from problems.errors import InputError

OVERRIDES = {"links": 3, "slots": 3}


def run_random(output_directory):
    return bench.run(
        "mdrs", overrides=OVERRIDES, solvers="random", instances=2, jobs=1, out=output_directory
    )


@pytest.fixture
def rows(tmp_path):
    """The rows of a run whose solutions/ was then replaced by a standard ZIP archive."""
    rows = run_random(tmp_path)
    shutil.make_archive(tmp_path / "solutions", "zip", tmp_path, "solutions")
    shutil.rmtree(tmp_path / "solutions")
    return rows


def test_archived_solutions_are_read_like_files(rows, tmp_path):
    instance = bench.generate("mdrs", overrides=OVERRIDES)
    solution_path = tmp_path / rows["solution"][0]
    assert bench.check(instance, solution_path)["objective"] == rows["objective"][0]
    assert len(bench.trace(instance, solution_path)) == 9
    assert run_random(tmp_path).attrs["reused"] == 2
    with pytest.raises(InputError, match=r"solutions\.zip: This solves the instance"):
        bench.check(instance, tmp_path / rows["solution"][1])
    with pytest.raises(InputError, match=r"other\.json: No such file"):
        bench.check(instance, tmp_path / "solutions/other.json")


def test_corrupt_archive_is_reported_and_its_cells_run_again(rows, tmp_path):
    (tmp_path / "solutions.zip").write_bytes(b"PK")
    with pytest.raises(InputError, match="archive cannot be read"):
        bench.check(bench.generate("mdrs", overrides=OVERRIDES), tmp_path / rows["solution"][0])
    assert run_random(tmp_path).attrs["reused"] == 0
