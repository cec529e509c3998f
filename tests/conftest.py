"""Environment settings, hooks and fixtures for all tests."""

import os
from pathlib import Path
from subprocess import CompletedProcess

import pytest
from hypothesis import HealthCheck, settings

for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every subprocess compiles our modules again

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def run_cli_in_process(monkeypatch, capsys):
    """A function like `helpers.run_cli` that runs in this process, which saves the start-up."""
    from bench.cli import main

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["bench", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CompletedProcess(arguments, exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def public_data_directory():
    """The directory of third-party instances, which cannot be committed."""
    if "UAV_OPTBENCH_DATA" not in os.environ:
        pytest.skip("UAV_OPTBENCH_DATA does not name the directory of public instances")
    return Path(os.environ["UAV_OPTBENCH_DATA"])


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """Keep the environment equal between tests, since a change restarts the persistent worker."""
    os.environ["PYTEST_CURRENT_TEST"] = ""


pytest_fixture_setup = pytest_pyfunc_call


def pytest_collection_modifyitems(items):
    """Run the index checks first: they recompile the kernels, and would finish last otherwise."""
    items.sort(key=lambda item: item.path.name != "test_index_checks.py")
