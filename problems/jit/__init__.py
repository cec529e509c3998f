"""Compiling kernels with Numba, and the fingerprints that their cache is keyed on."""
