"""Mapping task graphs onto nodes, for load balance and little bandwidth."""
