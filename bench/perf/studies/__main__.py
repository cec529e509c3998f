"""`python -m bench.perf.studies`: measurements of our own solvers and commands."""

from bench.perf.printing import print_studies

if __name__ == "__main__":
    names = ["mdrs", "u2u", "taskmap", "public", "sumrate", "environments"]
    names += ["harness", "growth", "scaling"]
    print_studies("bench.perf.studies", names, "Print the figures of studies; by default, all.")
