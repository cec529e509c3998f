"""Environments and agents for `mdrs`."""
