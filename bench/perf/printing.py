"""The command line of the studies and the peers."""

import argparse
import os
from importlib import import_module

from bench.storage.machine import get_cpu_name
from bench.storage.provenance import SINGLE_THREAD_ENVIRONMENT


def print_studies(package: str, names: list[str], description: str) -> None:
    """Print the lines of `run_study` from each module of `package` that the command line names,
    or from all `names`."""
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    parser = argparse.ArgumentParser(f"python -m {package}", description=description)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    selected_names = parser.parse_args().names or names
    for name in set(selected_names) - set(names):
        parser.error(f"{name!r} is not one of {', '.join(names)}")
    print(f"{get_cpu_name()}, one thread")
    for name in selected_names:
        try:
            module = import_module(f"{package}.{name}")
        except ModuleNotFoundError as error:
            parser.exit(2, f'{name} needs {error.name}: pip install ".[peers]"\n')
        for line in module.run_study():
            print(line, flush=True)
