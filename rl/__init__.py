"""Environments, networks, training and trained agents. Importing it registers the environments."""

import gymnasium

for _problem_name in ("mdrs", "u2u", "taskmap"):
    gymnasium.register(
        f"uav_optbench/{_problem_name.capitalize()}-v0",
        entry_point=f"rl.{_problem_name}.env:SingleEnv",
        vector_entry_point=f"rl.{_problem_name}.env:VectorEnv",
    )
