"""Classical solvers for `mdrs`."""
