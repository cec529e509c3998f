"""Parts that the solvers of several problems use."""
