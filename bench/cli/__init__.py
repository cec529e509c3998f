"""The command line: arguments, progress and terminal tables."""

from bench.cli.app import main

__all__ = ["main"]
