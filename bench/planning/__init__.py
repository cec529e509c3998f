"""Planning: converts a command's arguments into cells, jobs and cache keys."""
