"""Classical solvers for `taskmap`."""
