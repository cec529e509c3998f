"""`exact`: branch and bound for one slot."""
