"""`search`: simulated annealing of each slot."""
