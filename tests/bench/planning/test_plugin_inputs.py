"""A plug-in's rows depend on the files that it reads and the values set on its modules."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import bench
from bench.planning.data_files import compute_input_digests
from bench.planning.plugins import load_plugins
from bench.planning.registry import get_solver
from bench.storage.input_files import FileTracker
from problems.errors import InputError
from problems.io.files import read_json
from problems.registry import get_problem
from solvers.entry import Solver
from tests.helpers import ROOT

pytestmark = pytest.mark.slow  # each test starts several workers

SMALL_SCENARIO = {"links": 3, "slots": 2}
PLUGIN = """
import numpy as np
from solvers.entry import Solver
{header}

class Policy:
    def __init__(self, options, context):
        self.level = {constructor}
    def act(self, observation, deadline):
        return [[int({decision}), 0, 0]] * 3

SOLVERS = [Solver("mine", "mdrs", "central", Policy, data_files={data_files})]
"""
LOAD = "np.load('level.npy')[0]"
KERNEL = """
import numba
LEVELS = np.load('level.npy')
@numba.njit(cache=True)
def get_level():
    return LEVELS[0]
"""
CONFIG = """
import threading
LOCK = threading.Lock()
LEVEL = 1
OFFSETS = {"level": 0}
class Defaults:
    offset = 0
def get_level():
    return LEVEL + OFFSETS["level"] + Defaults.offset
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path_factory, monkeypatch):
    """An importable working directory, separate from the result directory `tmp_path`."""
    project_directory = tmp_path_factory.mktemp("project")
    monkeypatch.chdir(project_directory)
    monkeypatch.syspath_prepend(project_directory)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@pytest.fixture
def config():
    """The module user_config, imported from the working directory as a user would."""
    Path("user_config.py").write_text(CONFIG)
    importlib.invalidate_caches()
    yield importlib.import_module("user_config")
    del sys.modules["user_config"]


def write_plugin(header="", constructor="0", decision="self.level", data_files=None) -> None:
    """Write mine.py, whose policy sends at the power level `decision`."""
    Path("mine.py").write_text(PLUGIN.format(**locals()))


def save_level(level: int) -> None:
    """Write `level` to each file that a plug-in may load."""
    np.save("level.npy", [level])
    save_file({"level": np.array([level])}, "level.safetensors")
    Path("level_module.py").write_text(f"LEVEL = {level}")


def run_plugin(output_directory: Path, plugin="mine.py") -> tuple[int, int]:
    """Return the power level in the stored solution, and the number of reused cells."""
    options = {"overrides": SMALL_SCENARIO, "instances": 1, "jobs": 1, "out": output_directory}
    rows = bench.run("mdrs", solvers="mine", plugins=plugin, **options)
    assert rows["status"][0] == "ok", rows["reason"][0]
    solution = read_json(output_directory / rows["solution"][0])
    return solution["actions"][0][0][0], rows.attrs["reused"]


SAFETENSORS = {
    "header": "from safetensors.numpy import load_file",
    "constructor": "load_file('level.safetensors')['level'][0]",
}


@pytest.mark.parametrize(
    ("plugin_parts", "reused_count"),
    [
        pytest.param({"constructor": LOAD}, 1, id="constructor"),
        pytest.param({"header": f"LEVEL = {LOAD}", "decision": "LEVEL"}, 1, id="import"),
        pytest.param({"decision": LOAD}, 1, id="decision"),
        pytest.param({"header": KERNEL, "decision": "get_level()"}, 1, id="cached_kernel"),
        pytest.param({"constructor": "__import__('level_module').LEVEL"}, 1, id="dynamic_import"),
        pytest.param(SAFETENSORS, 0, id="native_loader"),
        pytest.param(SAFETENSORS | {"data_files": ["level.safetensors"]}, 1, id="declared"),
    ],
)
def test_rows_depend_on_data_files(tmp_path, plugin_parts, reused_count):
    write_plugin(**plugin_parts)
    save_level(3)
    assert run_plugin(tmp_path) == (3, 0)
    assert run_plugin(tmp_path) == (3, reused_count)
    save_level(9)
    assert run_plugin(tmp_path) == (9, 0)
    assert len(list(tmp_path.glob("solutions/*"))) == 2  # the earlier table keeps its solution


def test_copied_plugin_reads_its_own_files(tmp_path):
    write_plugin("from pathlib import Path", "Path(__file__).with_name('level').read_text()")
    for level in (3, 9):
        directory = tmp_path / str(level)
        directory.mkdir()
        (directory / "level").write_text(str(level))
        plugin = Path("mine.py").copy_into(directory)
        assert run_plugin(tmp_path / "results", plugin) == (level, 0)


def test_module_values_reach_plugin_file(tmp_path, config):
    write_plugin("from user_config import get_level\nLEVEL = get_level()", decision="LEVEL")
    config.LEVEL = 5
    assert run_plugin(tmp_path) == (5, 0)
    assert run_plugin(tmp_path) == (5, 1)
    config.OFFSETS["level"] = 1
    config.Defaults.offset = 2
    assert run_plugin(tmp_path) == (8, 0)


def test_module_values_reach_in_memory_entry(tmp_path, config):
    namespace = {"__name__": "__main__", "config": config}
    parts = {"header": "", "constructor": "config.LEVEL", "decision": "self.level"}
    exec(PLUGIN.format(**parts, data_files=None), namespace)
    entry: Solver = namespace["SOLVERS"][0]
    instance = bench.generate("mdrs", overrides=SMALL_SCENARIO)
    for level in (9, 4):
        config.LEVEL = level
        assert bench.solve(instance, entry)["actions"][0][0][0] == level
        assert run_plugin(tmp_path, entry) == (level, 0)
    Path("user_config.py").write_text("LEVEL = 7")
    with pytest.raises(InputError, match=r"importlib.reload\(user_config\)"):
        bench.solve(instance, entry)
    importlib.reload(config)
    assert run_plugin(tmp_path, entry) == (7, 0)


def test_training_depends_on_data_files(tmp_path):
    source = (ROOT / "tests/rl/training/coin.py").read_text()
    Path("coin.py").write_text(source.replace("+= DRIFT", f"+= {LOAD}"))
    Path("experiment.toml").write_text(
        "problem = 'mdrs'\nplugins = 'coin.py'\ninstances = 1\nset = {links = 3, slots = 2}\n"
        "[[train]]\nsolver = 'coin'\n"
    )

    def run_experiment() -> tuple[str, int]:
        rows = bench.run_experiment("experiment.toml", jobs=1, out=tmp_path)
        return rows["weights_sha256"][0], rows.attrs["reused"]

    def train_agent() -> None:
        bench.train(
            "mdrs", "coin", overrides=SMALL_SCENARIO, plugins=["coin.py"], out=tmp_path / "agent"
        )

    save_level(3)
    original_weights, _ = run_experiment()
    assert run_experiment() == (original_weights, 1)
    assert not list(tmp_path.glob("agents/*-stale-*"))
    train_agent()
    train_agent()
    save_level(-9)
    assert run_experiment()[0] != original_weights
    assert len(list(tmp_path.glob("agents/*-stale-1"))) == 1
    with pytest.raises(InputError, match=r"level\.npy has changed"):
        train_agent()


def write_plugins_with_shared_helper(helper_source: str, is_lazy: bool = False) -> list[str]:
    """Write first.py and mine.py, which both send at the LEVEL of the module shared_helper."""
    Path("shared_helper.py").write_text(helper_source)
    write_plugin("import shared_helper", "shared_helper.LEVEL")
    Path("first.py").write_text(Path("mine.py").read_text().replace('"mine"', '"first"'))
    if is_lazy:
        write_plugin(
            "def get_level():\n import shared_helper\n return shared_helper.LEVEL", "get_level()"
        )
    return ["first.py", "mine.py"]


@pytest.mark.parametrize("is_lazy", [False, True])
def test_rows_depend_on_data_files_of_shared_helper(tmp_path, is_lazy):
    plugins = write_plugins_with_shared_helper(f"import numpy as np\nLEVEL = {LOAD}", is_lazy)
    save_level(3)
    assert run_plugin(tmp_path, plugins) == (3, 0)
    assert run_plugin(tmp_path, plugins) == (3, 1)
    save_level(9)
    assert run_plugin(tmp_path, plugins) == (9, 0)


def test_inputs_include_only_imports_of_plugins_that_share_a_module():
    plugins = write_plugins_with_shared_helper(f"import numpy as np\nLEVEL = {LOAD}")
    source = Path("first.py").read_text().replace('"first"', '"other"')
    Path("other.py").write_text(source.replace("import shared_helper", "np.load('other.npy')"))
    save_level(3)
    np.save("other.npy", [1])
    with load_plugins([*plugins, "other.py"]):
        solver = get_solver("mdrs", "mine")
        digests = compute_input_digests(get_problem("mdrs"), solver, FileTracker(), [])
    assert {Path(path).name for path in digests if path.endswith(".npy")} == {"level.npy"}


def test_module_values_reach_shared_helper(tmp_path, config):
    plugins = write_plugins_with_shared_helper("from user_config import LEVEL")
    config.LEVEL = 4
    assert run_plugin(tmp_path, plugins) == (4, 0)


def test_plugin_may_list_solver_of_another_plugins_problem(tmp_path):
    Path("problem.py").write_text(
        "from dataclasses import replace\nfrom problems.registry import get_problem\n"
        "PROBLEMS = [replace(get_problem('mdrs'), name='copy')]"
    )
    write_plugin(constructor="2")
    with Path("mine.py").open("a") as file:
        file.write("SOLVERS.append(Solver('mine', 'copy', 'central', Policy))")
    assert run_plugin(tmp_path, ["problem.py", "mine.py"]) == (2, 0)


@pytest.fixture
def import_plugin():
    """A function that imports mine.py as a user would."""
    yield lambda: importlib.invalidate_caches() or importlib.import_module("mine")
    del sys.modules["mine"]


def test_entry_depends_on_data_files_of_its_module(tmp_path, import_plugin):
    write_plugin("ARCHIVE = np.load('level.npz')", "ARCHIVE['level']")
    np.savez("level.npz", level=3)
    module = import_plugin()
    with module.ARCHIVE:
        assert run_plugin(tmp_path, module.SOLVERS) == (3, 0)
        assert run_plugin(tmp_path, module.SOLVERS) == (3, 1)
        np.savez("level.npz", level=9)
        assert run_plugin(tmp_path, module.SOLVERS) == (9, 0)


def test_values_of_imported_plugin_file_take_effect(tmp_path, import_plugin):
    header = (
        "import enum\nMode = enum.Enum('Mode', 'LOW HIGH')\nMODE = Mode.LOW\nLEVEL = 1\n"
        "class Defaults:\n offset = 0"
    )
    write_plugin(header, "LEVEL + Defaults.offset + (MODE is Mode.HIGH)")
    module = import_plugin()
    assert run_plugin(tmp_path) == (1, 0)
    module.LEVEL = 3
    assert run_plugin(tmp_path) == (3, 0)
    assert run_plugin(tmp_path) == (3, 1)
    module.Defaults.offset = 2
    module.MODE = module.Mode.HIGH
    assert run_plugin(tmp_path) == (6, 0)
    with load_plugins("mine.py"):  # `train` runs a learner in this process
        assert get_solver("mdrs", "mine").factory(None, None).level == 6
