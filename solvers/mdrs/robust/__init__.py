"""`robust`: the best expected step objective under delayed state."""
