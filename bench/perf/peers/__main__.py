"""`python -m bench.perf.peers`: comparisons of speed with other libraries."""

from bench.perf.printing import print_studies

if __name__ == "__main__":
    names = ["simulators", "programs", "assignment", "qmix", "dqn", "ddpg", "ppo", "mappo"]
    print_studies(
        "bench.perf.peers",
        names,
        "Compare our speed with that of other libraries; by default, all.",
    )
