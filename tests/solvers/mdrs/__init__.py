"""Tests of the classical `mdrs` solvers."""
