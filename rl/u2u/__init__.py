"""Environments and agents for `u2u`."""
