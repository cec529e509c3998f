"""The asv benchmarks. Each `setup` runs the workload once, so that compilation is never timed."""

import sys
from pathlib import Path

# The suite imports `tests.cases` from the checkout. That comes last on the path, so that the
# packages of the commit under measurement are found first.
sys.path.append(str(Path(__file__).parents[3]))
