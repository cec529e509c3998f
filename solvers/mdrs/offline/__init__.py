"""`offline`, the clairvoyant solver, and its certified bound."""
