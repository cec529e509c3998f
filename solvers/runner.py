"""The loop that runs a policy on an episode, with only the information of its class."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from problems.protocol import Episode, Information, Instance, Problem, Reference, resolve_reference
from problems.scenarios import make_rng
from problems.settings import Settings
from solvers.entry import Solver
from solvers.messages import Exchange
from solvers.protocol import NO_DEADLINE, Context, Nowcast, Policy


class DelayLine:
    """A queue that, called with step k's item, returns that of step max(0, k - steps)."""

    def __init__(self, steps: int) -> None:
        self._recent: deque[Any] = deque(maxlen=steps + 1)

    def __call__[Item](self, item: Item) -> Item:
        self._recent.append(item)
        return self._recent[0]


def iter_observations[Item](
    episode: Episode, information: Information, new_policy: Callable[[], Item], state_delay: int = 0
) -> Iterator[tuple[Item, Any]]:
    """Yield each step's policy and its observation, delayed by `state_delay` steps.

    The caller steps `episode` between items. `new_policy` is called at the start and at each
    restart.
    """
    policy = new_policy()
    delay_line = DelayLine(state_delay)
    for _ in range(episode.steps):
        if episode.restarts_policy():
            policy = new_policy()
        yield policy, delay_line(episode.observe(information))


class PolicyRunner:
    """A solver that is configured and constructed for one episode."""

    def __init__(
        self, solver: Solver, options: Settings, context: Context, exchange: Exchange | None = None
    ) -> None:
        self.solver = solver
        self.options = options
        self.exchange = exchange or Exchange()
        is_distributed = solver.information == "distributed"
        self.context = replace(context, exchange=self.exchange) if is_distributed else context
        # The first policy is policy here, so that its construction can be timed separately.
        self._prebuilt_policies = [self._build_policy()]

    def plan(self, instance: Instance, deadline: float) -> Any:
        """Return a clairvoyant solver's actions for all steps of `instance`."""
        return self._prebuilt_policies[0].plan(instance, deadline)

    def iter_steps(self, episode: Episode) -> Iterator[tuple[Policy, Any]]:
        """Yield each step's policy and observation. The caller steps `episode` between items."""
        information = self.solver.information
        delay = self.context.state_delay
        for policy, observation in iter_observations(
            episode, information, self._get_next_policy, delay
        ):
            if information == "distributed":
                self.exchange.connect(observation.near)  # delayed with the observation
            yield policy, observation

    def _get_next_policy(self) -> Policy:
        return self._prebuilt_policies.pop() if self._prebuilt_policies else self._build_policy()

    def _build_policy(self) -> Any:
        policy = resolve_reference(self.solver.factory)(self.options, self.context)
        return wrap_with_nowcast(policy, self.solver.nowcast, self.context)


def wrap_with_nowcast(policy: Any, nowcast: Reference | None, context: Context) -> Any:
    """Return `policy`, wrapped to receive `nowcast`'s estimate if the state is delayed."""
    if nowcast and context.state_delay:
        return _NowcastPolicy(policy, resolve_reference(nowcast)(context))
    return policy


class _NowcastPolicy:
    """A policy that acts on an estimate of the present state, made from the delayed one."""

    def __init__(self, policy: Policy, nowcast: Nowcast) -> None:
        self.policy = policy
        self.nowcast = nowcast

    def act(self, observation: Any, deadline: float) -> Any:
        """Return the inner policy's action for the estimated state."""
        action = self.policy.act(self.nowcast.estimate_present(observation), deadline)
        self.nowcast.record_action(action)
        return action


def solve_in_process(
    problem: Problem,
    instance: Instance,
    solver: Solver,
    options: Settings,
    seed: int = 0,
    on_bound: Callable[[float], None] = lambda bound: None,
    state_delay: int = 0,
) -> list[Any]:
    """Return the solver's actions on its work budget, with no time limit and no isolation."""
    rng = make_rng("solver", seed)
    context = Context(instance.params, rng, report_bound=on_bound, state_delay=state_delay)
    runner = PolicyRunner(solver, options, context)
    if solver.information == "clairvoyant":
        return list(runner.plan(instance, NO_DEADLINE))
    episode: Episode = resolve_reference(problem.episode)(instance)
    return [
        episode.step(policy.act(observation, NO_DEADLINE))
        for policy, observation in runner.iter_steps(episode)
    ]
