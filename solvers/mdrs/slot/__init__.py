"""The per-slot model that the central solvers share: couplings, step objective and schedule."""
