"""`exact`, the exact method for one slot."""
