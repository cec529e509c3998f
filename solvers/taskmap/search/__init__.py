"""`search`, the metaheuristic."""
