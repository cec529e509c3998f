PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint perf perf-quick perf-compare perf-pages

run: .venv/.run
	$(BIN)/python -m bench run --problem mdrs

PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ASV := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/asv
BENCH ?= .
BASE ?= HEAD~1
NEW ?= HEAD

perf: .venv/.asv
	$(ASV) run --python=same --set-commit-hash $$(git rev-parse HEAD) --bench '$(BENCH)'

# asv runs one benchmark, to show that it can; the rest share two processes.
perf-quick: .venv/.asv
	$(ASV) run --python=same --quick --show-stderr --bench StartUp.time
	BENCH='$(BENCH)' $(BIN)/python -m pytest -q -n 2 --dist worksteal tests/bench/perf/each_benchmark.py

perf-compare: .venv/.asv
	$(ASV) continuous --factor 1.1 --bench '$(BENCH)' $(BASE) $(NEW)

perf-pages: .venv/.asv
	$(ASV) publish

.venv/.asv: .venv/.dev
	$(ASV) machine --yes
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.run
