"""The registry entries of all trained solvers. Importing them imports no solver."""

from rl.mdrs.catalogue import SOLVERS as MDRS_SOLVERS
from rl.taskmap.catalogue import SOLVERS as TASKMAP_SOLVERS
from rl.u2u.catalogue import SOLVERS as U2U_SOLVERS

SOLVERS = [*MDRS_SOLVERS, *U2U_SOLVERS, *TASKMAP_SOLVERS]
