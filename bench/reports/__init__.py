"""Statistics, tables and figures from result directories."""
