"""A memetic algorithm (Moscato, 1989): a small population, with crossover and tabu search."""

import time

import numpy as np

from problems.arrays import Ints
from problems.jit.decorators import njit_cached
from problems.taskmap.dynamics import UNASSIGNED
from solvers.common.random_state import RandomState, make_random_state, sample_index, sample_uniform
from solvers.taskmap.search.swapping import is_swap_only, run_swap_search
from solvers.taskmap.search.tabu import run_tabu_search
from solvers.taskmap.window.mapping import (
    ImprovementCallback,
    MappingProblem,
    build_load_state,
    compute_load_change,
    move_task,
)

POPULATION_SIZE = 12
STEPS_PER_TASK = 50
"""Tabu steps per task for each child."""
MAX_CONSECUTIVE_REJECTIONS = 40
"""After more consecutive children fail to enter the population, it is reinitialised."""
MUTATION_RATE = 0.3
"""The fraction of the tasks that is mutated if the parents are equal."""
DUPLICATE_DISTANCE = 0.1
"""Assignments that differ in a smaller fraction of the tasks are near-duplicates."""


@njit_cached
def recombine_parents(
    problem: MappingProblem,
    first_parent: Ints,
    second_parent: Ints,
    mutation_rate: float,
    random_state: RandomState,
) -> Ints:
    """Return a child [task] by uniform crossover of two assignments.

    A task that mutates, or does not fit on its parent's node, gets a random node among those where
    it adds the minimum overflow.
    """
    task_count, node_count = problem.placement_cost.shape
    state = build_load_state(problem, np.full(task_count, UNASSIGNED))[0]
    order = list(range(task_count))
    for position in range(task_count):
        other = sample_index(random_state, position + 1)
        order[position], order[other] = order[other], order[position]
    for task in order:
        node = first_parent[task] if sample_uniform(random_state) < 0.5 else second_parent[task]
        inherits = sample_uniform(random_state) >= mutation_rate
        if inherits and compute_load_change(problem, state, task, node, UNASSIGNED)[1] <= 0:
            move_task(problem, state, task, node)
    for task in order:
        if state.assignment[task] == UNASSIGNED:
            min_overflow = np.inf
            best_node = 0
            for node in range(node_count):
                overflow = compute_load_change(problem, state, task, node, UNASSIGNED)[1]
                overflow += 1e-12 * sample_uniform(random_state)  # breaks ties
                if overflow < min_overflow:
                    min_overflow = overflow
                    best_node = node
            move_task(problem, state, task, best_node)
    return state.assignment


def run_memetic_search(
    problem: MappingProblem,
    start: Ints,
    max_steps: int,
    deadline: float,
    rng: np.random.Generator,
    on_improvement: ImprovementCallback,
) -> tuple[Ints, float]:
    """Return the best assignment [task] in `max_steps` tabu steps from `start`, and its cost.

    The cost is infinite if no assignment was within capacity.
    """
    random_state = make_random_state(rng)
    best = child = start
    best_cost = np.inf
    population: list[tuple[float, Ints]] = []
    rejection_count = 0
    remaining_steps = max_steps
    while True:
        child_steps = min(remaining_steps, STEPS_PER_TASK * len(start))
        run_search = run_swap_search if is_swap_only(problem, child) else run_tabu_search
        child, cost = run_search(problem, child, child_steps, deadline, random_state)
        remaining_steps -= child_steps
        if cost < best_cost:
            best = child
            best_cost = cost
            on_improvement(best)
        if remaining_steps <= 0 or time.monotonic() > deadline:
            return best, best_cost
        rejection_count = 0 if _insert_child(population, child, cost) else rejection_count + 1
        if rejection_count > MAX_CONSECUTIVE_REJECTIONS:
            population = []
            rejection_count = 0
        if len(population) < POPULATION_SIZE:
            child = recombine_parents(problem, best, best, 1.0, random_state)
        else:
            indices = rng.choice(POPULATION_SIZE, 2, replace=False)
            first, second = (population[index][1] for index in indices)
            mutation_rate = MUTATION_RATE * (first == second).mean()
            child = recombine_parents(problem, first, second, mutation_rate, random_state)


def _insert_child(population: list[tuple[float, Ints]], child: Ints, cost: float) -> bool:
    """Add `child` to the (cost, assignment) pairs, or replace a costlier one; return if it did.

    A child that has near-duplicates can replace only one of them, which preserves diversity.
    """
    duplicates = [
        index
        for index, (member_cost, member) in enumerate(population)
        if member_cost == cost or (member != child).mean() < DUPLICATE_DISTANCE
    ]
    if not duplicates and len(population) < POPULATION_SIZE:
        population.append((cost, child))
        return True
    worst_index = max(duplicates or range(len(population)), key=lambda index: population[index][0])
    if cost < population[worst_index][0]:
        population[worst_index] = (cost, child)
        return True
    return False
