"""Commands never overwrite a user's file, and report write errors with the file's name."""

import shutil

import pytest

import bench
from problems.errors import InputError
from tests.helpers import DATA, simulate_full_disk

SHORT_TRAINING_SPEC = "vdn:rounds=1,validation_instances=1"


@pytest.mark.parametrize("command", ["generate", "solve"])
def test_out_replaces_only_what_same_command_wrote(command, tmp_path):
    instance_path = shutil.copy(DATA / "u2u.instance.json", tmp_path)
    writers = {
        "generate": lambda path, index=0: bench.generate("u2u", index=index, out=path),
        "solve": lambda path, seed=0: bench.solve(instance_path, "random", seed=seed, out=path),
    }
    write_file = writers.pop(command)
    (write_with_other_command,) = writers.values()
    output_path = tmp_path / "out.json"
    write_file(output_path)
    first_text = output_path.read_text()
    write_file(output_path, 1)
    assert output_path.read_text() != first_text
    output_path.write_text(first_text + " ")
    write_with_other_command(tmp_path / "other.json")
    (tmp_path / "plugin.py").write_text("SOLVERS = []")
    for path in [*tmp_path.glob("*.json"), tmp_path / "plugin.py"]:
        original_content = path.read_bytes()
        with pytest.raises(InputError, match="would overwrite"):
            write_file(path)
        assert path.read_bytes() == original_content


@pytest.mark.slow
def test_report_backs_up_edited_files_and_warns(tmp_path, caplog):
    bench.run("u2u", solvers=["random"], instances=2, jobs=1, out=tmp_path)
    report_directory = tmp_path / "report"
    bench.report(tmp_path)
    edited_paths = [report_directory / "tables.tex", next(report_directory.glob("figures/*.pdf"))]
    for path in edited_paths:
        path.write_text("edited")
    for _ in range(2):
        bench.report(tmp_path)
    backups = {path.name: path.read_text() for path in report_directory.glob("**/found-*/*")}
    assert backups == {path.name: "edited" for path in edited_paths}
    assert sum(message.startswith("Moved") for message in caplog.messages) == 2


@pytest.mark.parametrize("name", ["curve.csv", "weights.safetensors", "agent.json"])
def test_training_rejects_directory_with_conflicting_user_file(name, tmp_path):
    (tmp_path / name).write_text("user data")
    with pytest.raises(InputError, match=f"would replace .*{name}"):
        bench.train("mdrs", SHORT_TRAINING_SPEC, out=tmp_path)
    assert (tmp_path / name).read_text() == "user data"


@pytest.mark.slow
def test_full_disk_error_names_file(tmp_path):
    bench.run("u2u", solvers=["random"], instances=2, jobs=1, out=tmp_path)
    for run_command in (
        lambda: bench.report(tmp_path),
        lambda: bench.train("mdrs", SHORT_TRAINING_SPEC, out=tmp_path),
    ):
        with (
            simulate_full_disk(0, tmp_path),
            pytest.raises(OSError, match=f"No space left.*{tmp_path}"),
        ):
            run_command()
