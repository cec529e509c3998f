"""The configuration of a training run. This module does not import torch."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from problems.io.files import list_files
from problems.jit.fingerprints import compute_digest
from problems.protocol import Problem, Reference
from problems.settings import Settings
from rl.training.checkpoint import CheckpointMetadata
from rl.training.settings import TrainingSettings
from solvers.entry import Solver


@dataclass(frozen=True)
class TrainingConfig:
    """All the inputs that determine the result of a training run."""

    problem: Problem
    solver: Solver
    scenario: Settings
    scenario_label: str
    settings: TrainingSettings
    seed: int
    code: str
    """The fingerprint of the training loop, the learner, the solver and the problem's rules."""

    @property
    def learner(self) -> Reference:
        """The reference of the solver's learner."""
        assert self.solver.training
        return self.solver.training.learner

    def compute_identity(self) -> str:
        """Return a digest of the configuration, including the content of the scenario's files."""
        tables = [getattr(self.scenario, name) for name in self.scenario.list_file_fields()]
        return compute_digest(
            self.problem.name,
            self.solver.name,
            self.scenario.to_portable_dict(),
            [_read_table_files(source) for source in tables if source],
            self.settings.to_portable_dict(),
            self.seed,
            self.code,
        )

    def build_metadata(self, params: Settings) -> CheckpointMetadata:
        """Return the metadata of an untrained checkpoint, for instances with these `params`."""
        return CheckpointMetadata(
            problem=self.problem.name,
            solver=self.solver.name,
            scenario=self.scenario_label,
            params=params.to_portable_dict(),
            settings=self.settings.to_portable_dict(),
            seed=self.seed,
            versions={name: version(name) for name in ("uav-optbench", "torch", "numpy")},
            code=self.code,
        )


def _read_table_files(source: Path | tuple[Path, ...]) -> bytes | list[tuple[str, bytes]]:
    """Return a table's content. The names of several files count too, since they are UAV ids."""
    paths = list_files(source)
    if paths == (source,):
        return paths[0].read_bytes()
    return [(path.name, path.read_bytes()) for path in paths]
