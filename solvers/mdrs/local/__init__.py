"""Solvers in which each link decides from its own observation and the messages that it receives."""
