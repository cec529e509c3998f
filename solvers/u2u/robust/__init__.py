"""`robust`, the solver for delayed state."""
