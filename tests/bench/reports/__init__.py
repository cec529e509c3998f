"""Tests of statistics, tables and figures."""
