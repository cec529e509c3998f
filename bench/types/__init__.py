"""Plain data that the stages of a run pass to one another."""
