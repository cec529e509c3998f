"""Our speed beside other libraries, in one run on one thread: `python -m bench.perf.peers`."""
