"""Measurements that `run` alone cannot make: `python -m bench.perf.studies NAME`."""
