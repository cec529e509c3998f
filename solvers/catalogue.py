"""The entries of all classical solvers. Listing them imports no solver."""

from solvers.mdrs.catalogue import SOLVERS as MDRS
from solvers.mdrs.local.catalogue import SOLVERS as MDRS_LOCAL
from solvers.taskmap.catalogue import SOLVERS as TASKMAP
from solvers.u2u.catalogue import SOLVERS as U2U

SOLVERS = [*MDRS, *MDRS_LOCAL, *U2U, *TASKMAP]
