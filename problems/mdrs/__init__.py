"""Slot, power and main-lobe scheduling in a directional UAV network."""
