"""The commands as Python functions: one module for each, with the same name."""
