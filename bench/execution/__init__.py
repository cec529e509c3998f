"""Running cells in supervised worker processes, locally or on a cluster."""
