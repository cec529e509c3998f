"""Fixtures for the tests of reports."""

import pytest

from tests.bench.reports.helpers import NOISE, OBJECTIVES, TUNED_SOLVER, write_results


@pytest.fixture
def three_solver_directory(tmp_path):
    """A result directory of three solvers, with two extra metrics."""
    objectives = {
        "x": OBJECTIVES + 9,
        "x:a=1,b=2": OBJECTIVES + 5 + NOISE[0],
        TUNED_SOLVER: OBJECTIVES,
    }
    return write_results(tmp_path / "a", objectives, delay_slots=2.5, speed_mps=7)


@pytest.fixture
def saved_figures(monkeypatch):
    """The (title, figure, legend labels) of each figure. Its PNG file is empty, to save time."""
    figures = []

    def record_figure(figure, title, legend, stem, style):
        figures.append((title, figure, list(legend)))
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".png").touch()
        return stem.with_suffix(".png"), False

    monkeypatch.setattr("bench.reports.figures.save_figure", record_figure)
    monkeypatch.setattr("bench.reports.experiment_figures.save_figure", record_figure)
    return figures
