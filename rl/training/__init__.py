"""The training loop, its learners' shared parts, and checkpoints."""
