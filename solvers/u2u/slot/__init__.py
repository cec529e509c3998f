"""The single-slot problem that the solvers share: its objective and a channel assignment."""
