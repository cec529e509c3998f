"""Experiment files: their validation, their expansion into cells, and running them."""

import pytest

import bench
from problems.errors import InputError
from tests.helpers import ROOT

SWEEP_PATH = ROOT / "docs" / "examples" / "sweep.toml"


def count_experiment_cells(directory, text: str):
    """Write `text` to experiment.toml in `directory`, and return the table of its dry run."""
    path = directory / "experiment.toml"
    path.write_text(text, encoding="utf-8")
    return bench.run_experiment(path, dry_run=True)


def test_dry_run_counts_cells_and_writes_nothing(tmp_path, run_cli_in_process, monkeypatch):
    monkeypatch.chdir(tmp_path)
    process = run_cli_in_process("run", "--experiment", SWEEP_PATH, "--dry-run")
    assert process.stdout.endswith("48 cells, 2 agents to train\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_documented_sweep_trains_runs_plots_and_resumes(tmp_path):
    rows = bench.run_experiment(SWEEP_PATH, jobs=1, out=tmp_path)
    assert len(rows) == 48
    assert set(rows["status"]) == {"ok"}
    assert set(rows["set_beamwidth_deg"]) == {10, 30}
    assert {"search:moves=200", "search:moves=2000", "loudest"} < set(rows["solver"])
    agent_rows = rows.dropna(subset="train_seed")
    assert len(agent_rows) == 16
    assert agent_rows["weights_sha256"].nunique() == 2
    assert agent_rows["solver"].nunique() == 1
    assert (tmp_path / "beamwidth.png").exists()
    assert (tmp_path / "beamwidth.pdf").exists()
    assert bench.run_experiment(SWEEP_PATH, out=tmp_path).attrs["reused"] == 48
    assert bench.report(tmp_path)["train_seeds"].max() == 2
    assert (tmp_path / "report" / "figures" / "mdrs-sweep-beamwidth_deg.pdf").exists()


def test_time_limits_and_sweep_points_multiply(tmp_path):
    # A byte-order mark, CRLF line ends and mixed case are all accepted.
    text = '\ufeffProblem = "MDRS"\r\nSolvers = "search"\r\ntime_limits = [0.1, 1]\r\nseeds = 3\r\n'
    text += '[Sweep]\nLinks = [4, 5]\n[[train]]\nsolver = "vdn"\nseeds = [0, 1]'
    table = count_experiment_cells(tmp_path, text)
    assert table["cells"].tolist() == [90] * 4
    assert table.attrs["trainings"] == 4


@pytest.mark.slow
def test_rows_record_training_and_evaluation_delays(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text(
        'problem = "u2u"\ninstances = 1\n[[train]]\nname = "mine"\nstate_delays = [0, 2]\n'
        'solver = "ippo:state_delay=1,rounds=1,episodes=4,validation_instances=1"'
    )
    rows = bench.run_experiment(path, jobs=1, out=tmp_path / "out")
    assert rows[["solver", "state_delay", "train_state_delay"]].to_numpy().tolist() == [
        ["mine", 0, 1],
        ["mine:state_delay=2", 2, 1],
    ]
    assert rows["weights_sha256"].nunique() == 1
    assert rows["objective"].nunique() == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instances = 3", "'problem' is missing"),
        ('problem = "mdrs"\nsolver = "search"', "Did you mean 'solvers'"),
        ('problem = "mdrs"\n[sweep]\nlink = [1]', "Did you mean 'links'"),
        ('problem = "mdrs"\n[sweep]\nlinks = []', "'sweep' needs more values"),
        ('problem = "mdrs"\n[sweep]\nlinks = [3]\n[set]\nlinks = 2', r"both in \[set\]"),
        ('problem = "mdrs"\n[[train]]\nsolver = "vdn"\nseed = 1', "Did you mean 'seeds'"),
        (
            'problem = "mdrs"\nsolvers = ["greedy"]\n[solver_sweep.search]\nmoves = [1]',
            "listed solver",
        ),
        ('problem = "mdrs"\ninstances = 10000000\nseeds = 100', "limit of 10,000,000"),
        ('problem = "mdrs"\nscenarios = ["a/s.toml", "b/s.toml"]', "Two scenarios are named"),
        ("problem = mdrs", "not valid TOML"),
        *(
            (f'problem = "mdrs"\nsolvers = "vdn"\ntrain = {{name = "vdn", {keys}}}', "seed alone")
            for keys in (
                'solver = "vdn", seeds = 0',
                'solver = "qmix", seeds = 1',
                'solver = "vdn:rounds=5", seeds = 1',
            )
        ),
    ],
)
def test_bad_experiment_reports_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"experiment.toml: .*{message}"):
        count_experiment_cells(tmp_path, text)
