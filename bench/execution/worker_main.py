"""A worker's entry point. Its arguments are the descriptors of the channel and watchdog pipes."""

import sys

from bench.execution.processes import start_watchdog

if __name__ == "__main__":
    channel_descriptor, watchdog_descriptor = map(int, sys.argv[1:])
    start_watchdog(channel_descriptor, watchdog_descriptor)

    # The watchdog is forked first, so that it is small and already runs during the slow imports.
    from bench.execution.worker import serve_jobs

    serve_jobs(channel_descriptor)
