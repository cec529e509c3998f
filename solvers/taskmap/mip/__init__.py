"""`milp` and `minlp`, which share a model and its neighbourhoods."""
