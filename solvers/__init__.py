"""The solver protocols, the registry and the classical solvers."""
