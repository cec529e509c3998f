"""Classical solvers for `u2u`."""
