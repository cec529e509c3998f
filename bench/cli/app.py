"""The command line. Each command imports what it needs lazily, so that `--help` starts quickly."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bench
from bench.cli.terminal import (
    EXIT_BAD_INPUT,
    EXIT_CELLS_FAILED,
    print_preview,
    print_report,
    print_results,
    show_progress_bar,
)
from problems.errors import InputError

app = typer.Typer(
    help="Reinforcement learning against classical optimisation on three UAV problems.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _make_flag(metavar: str, help_text: str | None = None) -> Any:
    """Return a Typer option whose flag is named after the parameter that it annotates."""
    return Option(metavar=metavar, help=help_text)


SPEC_METAVAR = "NAME[:key=value,...]"

JobsFlag = Annotated[int | None, _make_flag("N", "Parallel workers. Default: one for each core.")]
ProblemFlag = Annotated[str, _make_flag("NAME", "See `list`.")]
ScenarioFlag = Annotated[
    str | None, _make_flag("NAME|FILE.toml", "A named scenario, or a scenario file.")
]
SetFlag = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a scenario parameter.")
]
SolverFlag = Annotated[str, _make_flag(SPEC_METAVAR, "See `list`.")]
SeedFlag = Annotated[int, _make_flag("N", "The random seed.")]
PluginFlag = Annotated[
    list[Path] | None, _make_flag("FILE.py", "A file of extra solvers or problems.")
]
TimeLimitFlag = Annotated[
    float | None,
    _make_flag("SECONDS", "For one solver on one instance. Default: each solver's work budget."),
]
MemoryLimitFlag = Annotated[
    float | None, _make_flag("GB", "For one cell. Default: 80% of memory, divided among workers.")
]
InstanceArgument = Annotated[Path, Argument(metavar="INSTANCE")]
SolutionArgument = Annotated[Path, Argument(metavar="SOLUTION")]


def _parse_scenario_flags(
    scenario: str | None, override_pairs: list[str] | None, plugin_paths: list[Path] | None
) -> dict[str, Any]:
    """Convert --scenario, --set and --plugin to the keyword arguments of a command's function."""
    from bench.planning.specs import parse_pairs

    return {
        "scenario": scenario,
        "overrides": parse_pairs(override_pairs or ()),
        "plugins": plugin_paths or (),
    }


@app.command("run")
def run_solvers(
    problem: Annotated[str | None, _make_flag("NAME", "See `list`.")] = None,
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    instance: Annotated[
        list[Path] | None, _make_flag("FILE", "Use these instead of generated instances.")
    ] = None,
    solver: Annotated[
        list[str] | None, _make_flag(SPEC_METAVAR, "Repeat it for several. Default: see `list`.")
    ] = None,
    instances: Annotated[int | None, _make_flag("N", "How many to generate. Default: 10.")] = None,
    seeds: Annotated[int | None, _make_flag("N", "Runs of each solver on each instance.")] = None,
    split: Annotated[str | None, _make_flag("NAME", "test (default), validation or train.")] = None,
    time_limit: TimeLimitFlag = None,
    memory_limit: MemoryLimitFlag = None,
    jobs: JobsFlag = None,
    scheduler: Annotated[
        str | None, _make_flag("ADDRESS", "Run and train on a Dask cluster.")
    ] = None,
    experiment: Annotated[
        Path | None,
        _make_flag(
            "FILE.toml",
            "Sweeps, instead of the flags above --memory-limit; --solver selects from it.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the cells.")] = False,
    plugin: PluginFlag = None,
    out: Annotated[Path | None, _make_flag("DIR", "Default: runs/PROBLEM.")] = None,
) -> None:
    """Compare solvers on a problem. Repeating the command runs only the missing cells."""
    scenario_options = _parse_scenario_flags(scenario, override_pairs, plugin)
    if experiment:
        conflicting_flags = {
            "--problem": problem,
            "--scenario": scenario,
            "--set": override_pairs,
            "--instance": instance,
            "--instances": instances,
            "--seeds": seeds,
            "--split": split,
            "--time-limit": time_limit,
        }
        for flag, value in conflicting_flags.items():
            if value not in (None, []):
                raise InputError(
                    f"{flag} cannot be combined with --experiment. Put its value in {experiment}."
                )
        start_run = partial(bench.run_experiment, experiment, plugins=scenario_options["plugins"])
    else:
        start_run = partial(
            bench.run,
            problem,
            **scenario_options,
            instance_files=instance or (),
            instances=instances,
            seeds=seeds,
            split=split,
            time_limit=time_limit,
            preview=print_preview,
        )
    with show_progress_bar() as update_progress:

        def on_row(completed: int, total: int, row: dict[str, Any]) -> None:
            update_progress(completed, total, f"{row['solver']} on {row['instance']}")

        results = start_run(
            solvers=solver or (),
            memory_limit=memory_limit,
            jobs=jobs,
            scheduler=scheduler,
            out=out,
            dry_run=dry_run,
            progress=on_row,
            on_input=print,
        )
    if not dry_run:
        raise typer.Exit(print_results(results))
    print(results.fillna("-").to_string(index=False))
    print(f"{results['cells'].sum()} cells, {results.attrs['trainings']} agents to train")


@app.command("list")
def list_entries(
    problem: Annotated[str | None, _make_flag("NAME", "Only this problem.")] = None,
    solver: Annotated[str | None, _make_flag("NAME", "This solver's options.")] = None,
    plugin: PluginFlag = None,
) -> None:
    """Show the problems, scenarios, parameters and solvers."""
    from bench.commands.listing import format_listing

    print("\n".join(format_listing(bench.listing(problem, solver, plugin or ()), bool(solver))))


@app.command("generate")
def generate_instance(
    problem: ProblemFlag,
    out: Annotated[Path, _make_flag("FILE.json")],
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    index: Annotated[int, _make_flag("N", "`run` calls this instance SPLIT-N.")] = 0,
    split: Annotated[str, _make_flag("NAME", "test, validation or train.")] = "test",
    plugin: PluginFlag = None,
) -> None:
    """Write one instance."""
    scenario_options = _parse_scenario_flags(scenario, override_pairs, plugin)
    bench.generate(problem, **scenario_options, index=index, split=split, out=out, on_input=print)
    print(f"Wrote {out}")


@app.command("solve")
def solve_instance(
    instance: InstanceArgument,
    solver: SolverFlag,
    out: Annotated[Path, _make_flag("SOLUTION.json")],
    time_limit: TimeLimitFlag = None,
    memory_limit: MemoryLimitFlag = None,
    seed: SeedFlag = 0,
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    plugin: PluginFlag = None,
) -> None:
    """Solve one instance, write the solution and print its row as JSON."""
    row = bench.solve(
        instance,
        solver,
        **_parse_scenario_flags(scenario, override_pairs, plugin),
        time_limit=time_limit,
        memory_limit=memory_limit,
        seed=seed,
        out=out,
    )
    row.pop("traceback", None)
    has_solution = row.pop("actions") is not None
    print(json.dumps({name: value for name, value in row.items() if value not in (None, "")}))
    if row["status"] != "ok":
        note = f"Its best solution is in {out}." if has_solution else "Nothing was written."
        print(f"{row['status']}: {row['reason'].rstrip('.')}. {note}", file=sys.stderr)
        raise typer.Exit(EXIT_CELLS_FAILED)


@app.command("check")
def check_solution(
    instance: InstanceArgument,
    solution: SolutionArgument,
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    plugin: PluginFlag = None,
) -> None:
    """Print a solution's score as JSON."""
    scenario_options = _parse_scenario_flags(scenario, override_pairs, plugin)
    print(json.dumps(bench.check(instance, solution, **scenario_options)))


@app.command("trace")
def write_trace(
    instance: InstanceArgument,
    solution: SolutionArgument,
    out: Annotated[Path, _make_flag("FILE.csv")],
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    plugin: PluginFlag = None,
) -> None:
    """Write each link's or node's values in each step of a solution."""
    scenario_options = _parse_scenario_flags(scenario, override_pairs, plugin)
    table = bench.trace(instance, solution, out=out, **scenario_options)
    print(f"Wrote {out}: {len(table):,} rows of {', '.join(table.columns)}")


@app.command("show")
def plot_instance(
    instance: InstanceArgument,
    out: Annotated[Path, _make_flag("FILE.png", "Or .pdf or .svg.")],
    solution: Annotated[Path | None, Argument(metavar="[SOLUTION]")] = None,
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    plugin: PluginFlag = None,
) -> None:
    """Plot an instance, and optionally a solution."""
    scenario_options = _parse_scenario_flags(scenario, override_pairs, plugin)
    path = bench.show(instance, solution, out=out, **scenario_options)
    print(f"Wrote {path}")


@app.command("train")
def train_solver(
    problem: ProblemFlag,
    solver: Annotated[str, _make_flag(SPEC_METAVAR, "With overrides of its training settings.")],
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    preset: Annotated[str | None, _make_flag("NAME", "`paper` for the paper's settings.")] = None,
    seed: SeedFlag = 0,
    device: Annotated[str, _make_flag("NAME", "A torch device, such as cuda.")] = "cpu",
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also log to DIR/tensorboard.")
    ] = False,
    plugin: PluginFlag = None,
    out: Annotated[
        Path | None, _make_flag("DIR", "Default: runs/agents/PROBLEM-SOLVER-SEED.")
    ] = None,
) -> None:
    """Train a learned solver. Repeating the command resumes an interrupted training run."""
    from bench.planning.specs import split_spec

    name = split_spec(solver)[0]
    directory = out or Path("runs", "agents", f"{problem.lower()}-{name}-{seed}")
    with show_progress_bar() as update_progress:

        def on_validation(row: dict[str, Any]) -> None:
            update_progress(row["round"], row["rounds"], f"validation {row['validation']:.4g}")

        metadata = bench.train(
            problem,
            solver,
            **_parse_scenario_flags(scenario, override_pairs, plugin),
            preset=preset,
            seed=seed,
            device=device,
            tensorboard=tensorboard,
            out=directory,
            progress=on_validation,
        )
    state_delay = metadata.settings.get("state_delay")
    delay_option = f",state_delay={state_delay}" if state_delay else ""
    print(
        f"Saved the best agent, of step {metadata.chosen_at_steps:,} of {metadata.steps:,}: "
        f"{metadata.validation_objective:.5g} on validation instances, "
        f"after {metadata.cpu_s:.0f} s.\n"
        f"Learning curve: {directory / 'curve.png'}\n"
        f"Use it with --solver {name}:checkpoint={directory}{delay_option}"
    )


@app.command("tune")
def tune_solver(
    problem: ProblemFlag,
    solver: SolverFlag,
    vary: Annotated[
        list[str] | None,
        _make_flag(
            "KEY=LOW..HIGH|KEY=[A,B]", "Default: each real-valued option, from 1/4 to 4 times."
        ),
    ] = None,
    trials: Annotated[int | None, _make_flag("N", "Default: 30.")] = None,
    instances: Annotated[int | None, _make_flag("N", "Default: 20.")] = None,
    scenario: ScenarioFlag = None,
    override_pairs: SetFlag = None,
    time_limit: TimeLimitFlag = None,
    seed: SeedFlag = 0,
    jobs: JobsFlag = None,
    plugin: PluginFlag = None,
    out: Annotated[Path | None, _make_flag("DIR", "Default: runs/tune-PROBLEM-SOLVER.")] = None,
) -> None:
    """Search a solver's options or training settings, on validation instances."""
    with show_progress_bar() as update_progress:

        def on_trial(completed: int, total: int, best_objective: float) -> None:
            update_progress(completed, total, f"best {best_objective:.6g}")

        result = bench.tune(
            problem,
            solver,
            **_parse_scenario_flags(scenario, override_pairs, plugin),
            vary=vary or (),
            trials=trials,
            instances=instances,
            time_limit=time_limit,
            seed=seed,
            jobs=jobs,
            out=out,
            progress=on_trial,
        )
    print(
        f"Best on validation instances: {result.objective:.6g} "
        f"(before tuning: {result.trials['objective'][0]:.6g})\n"
        f"Use it with --solver {result.solver}\nTrials: {result.path}"
    )


@app.command("report")
def write_report(
    directories: Annotated[
        list[Path], Argument(metavar="DIR...", help="Directories written by `run`.")
    ],
    figures: Annotated[bool, Option(help="Omitting the figures is faster.")] = True,
    style: Annotated[
        str | None, _make_flag("NAME", "plain (default), or ieee for two columns.")
    ] = None,
    solver: Annotated[
        list[str] | None, _make_flag("NAME", "Only these. Repeat it for several.")
    ] = None,
    label: Annotated[
        list[str] | None, _make_flag("SOLVER=TEXT", "A solver's label in tables and figures.")
    ] = None,
    columns: Annotated[
        list[str] | None, _make_flag("A,B", "The columns after the objective.")
    ] = None,
    experiment: Annotated[
        Path | None, _make_flag("FILE.toml", "Read these options from its [report] table.")
    ] = None,
    plugin: PluginFlag = None,
    out: Annotated[
        Path | None, _make_flag("DIR", "Default: DIR/report; for several, runs/report.")
    ] = None,
) -> None:
    """Make tables with intervals and paired tests, and figures: Markdown, LaTeX, CSV and HTML."""
    summary = bench.report(
        *directories,
        out=out,
        figures=figures,
        plugins=plugin or (),
        style=style,
        solvers=solver or None,
        labels=label or None,
        columns=columns or None,
        experiment=experiment,
    )
    raise typer.Exit(print_report(summary))


@app.command("verify")
def verify_contract(
    plugin: PluginFlag = None,
    problem: Annotated[str | None, _make_flag("NAME", "Default: the plug-in's, or all.")] = None,
    solver: Annotated[list[str] | None, _make_flag(SPEC_METAVAR)] = None,
) -> None:
    """Run the contract tests on what the plug-ins add, or on everything."""
    findings = bench.verify(problem, solver or (), plugin or ())
    for subject, description, status, reason in findings:
        suffix = f" ({reason})" if reason else ""
        print(f"{status:8}{subject}: {description}{suffix}")
    if any(finding.status == "broken" for finding in findings):
        raise typer.Exit(EXIT_CELLS_FAILED)


def main() -> None:
    """Run the command in `sys.argv`. Report bad input and I/O errors without a traceback."""
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {path_prefix}{error.strerror or error}.")
