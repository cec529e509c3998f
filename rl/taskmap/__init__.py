"""Environments and agents for `taskmap`."""
