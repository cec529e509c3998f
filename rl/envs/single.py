"""A Gymnasium environment for any problem."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from problems.arrays import Bools, Floats32
from problems.checker import replay_solution
from problems.errors import InputError, InvalidSolution, make_unknown_name_error
from problems.protocol import Information, Problem, resolve_reference
from problems.registry import get_problem
from problems.scenarios import Split, generate_instance
from rl.envs.adapter import Adapter, Observation
from rl.envs.instances import InstanceSampler, ScenarioSource
from solvers.runner import DelayLine


def validate_option_keys(options: Mapping[str, Any], valid_keys: Collection[str]) -> None:
    """Raise InputError if the `options` of a `reset` call have a key outside `valid_keys`."""
    for key in options:
        if key not in valid_keys:
            raise make_unknown_name_error("key in the options of reset()", str(key), valid_keys)


class ProblemEnv(gymnasium.Env):
    """Runs one episode at a time. Rewards sum to the objective, negated if it is minimised.

    docs/environments.md describes the arguments.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self,
        problem: Problem | str,
        scenario: ScenarioSource = None,
        overrides: Mapping[str, Any] | None = None,
        split: Split = "train",
        state_delay: int = 0,
        *,
        information: Information = "central",
        flat: bool = False,
        discrete: bool = False,
        render_mode: str | None = None,
    ) -> None:
        problem = get_problem(problem) if isinstance(problem, str) else problem
        if state_delay < 0 or (state_delay and not problem.offers_state_delay):
            allowed = "0 or more" if problem.offers_state_delay else f"0 on {problem.name}"
            raise InputError(f"state_delay={state_delay} must be {allowed}.")
        if render_mode not in (None, "rgb_array"):
            raise make_unknown_name_error("render_mode", str(render_mode), ["rgb_array"])
        if render_mode and not problem.picture:
            raise InputError(f"render_mode={render_mode!r}, but {problem.name} has no picture.")
        self.problem = problem
        self.state_delay = state_delay
        self.discrete = discrete
        self.render_mode = render_mode
        self.sampler = InstanceSampler(problem, scenario, overrides, split)
        # The spaces are those of this instance.
        self._reference_instance: Any = generate_instance(
            problem, self.sampler.scenario, "train", 0
        )
        self.episode = self._create_episode(self._reference_instance)
        self.adapter = self._create_adapter(self._reference_instance.params, information, flat)
        self.action_space = self.adapter.action_space
        observation = self.episode.observe(information)
        self.observation_space = self.adapter.build_observation_space(observation)
        self._is_running = False

    @property
    def params(self) -> Any:
        """The parameters of the current instance, by which flat observations are scaled."""
        return self.adapter.params

    def _create_episode(self, instance: Any) -> Any:
        return resolve_reference(self.problem.episode)(instance)

    def _create_adapter(self, params: Any, information: Information, flat: bool) -> Adapter:
        return Adapter(self.problem, params, information, flat, self.discrete)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[Observation, dict]:
        """Start an episode on `options["instance"]`, or else on one sampled from `np_random`."""
        options = options or {}
        validate_option_keys(options, ["instance"])
        instance = options.get("instance")
        if instance is not None:
            self.validate_instance(instance)
        super().reset(seed=seed)
        if seed is not None:
            # The public setter would erase `np_random_seed`.
            self._np_random = self.sampler.create_rng(seed)
        if instance is None:
            instance = self.sampler.sample_instance(self.np_random)
        self.instance = instance
        self.adapter.params = instance.params
        self.episode = self._create_episode(instance)
        self._is_running = True
        self._applied_actions: list[Any] = []
        self._delay_line = DelayLine(self.state_delay)
        return self._advance_observation(), {}

    def validate_instance(self, instance: Any) -> None:
        """Raise InputError unless `instance` is of this problem and has the same spaces."""
        if not isinstance(instance, type(self._reference_instance)):
            type_name = f"{type(instance).__module__}.{type(instance).__name__}"
            raise InputError(f"instance is a {type_name}, not an instance of {self.problem.name}.")
        if instance.params == self._reference_instance.params:
            return
        information = self.adapter.information
        adapter = self._create_adapter(instance.params, information, self.adapter.flat)
        observation = self._create_episode(instance).observe(information)
        if (
            not np.array_equal(adapter.high, self.adapter.high)
            or adapter.action_space != self.action_space
            or adapter.build_observation_space(observation) != self.observation_space
        ):
            differences = ", ".join(
                f"{name}={value!r:.40}"
                for name, value in instance.params
                if value != getattr(self._reference_instance.params, name)
            )
            raise InputError(
                f"instance has other sizes than the environment's scenario: {differences}."
            )

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict]:
        """Apply `action`. After the last step, the info dictionary is the checker's score."""
        if not self._is_running:
            raise RuntimeError("No episode is running: call reset().")
        episode = self.episode
        try:
            decoded_action = self.adapter.action(action, self.solver_observation)
            self._applied_actions.append(episode.step(decoded_action))
        except InvalidSolution as error:
            if self.action_space.contains(action):
                raise
            raise self.adapter.build_action_error(action) from error
        # The horizon is part of the problem, so its end is a termination and not a truncation.
        terminated = len(self._applied_actions) == episode.steps
        self._is_running = not terminated
        info = episode.score() if terminated else {}
        return self._advance_observation(), float(episode.reward), terminated, False, info

    def _advance_observation(self) -> Observation:
        """Push the current observation into the delay line, and encode the one that leaves it."""
        try:
            observation = self.episode.observe(self.adapter.information)
        except IndexError:  # no solver observes after the last step, so an episode may not allow it
            if self._is_running:
                raise
        else:
            self.solver_observation = self._delay_line(observation)
        return self.adapter.observation(self.solver_observation)

    def action_masks(self) -> Bools:
        """Return a flag for each valid choice: [choices], or [agents, choices] if `local`."""
        return self.adapter.compute_masks(self.solver_observation)

    @cached_property
    def _state_adapter(self) -> Adapter:
        return self._create_adapter(self.params, "central", flat=True)

    @cached_property
    def state_space(self) -> spaces.Space:
        """The space of `state()`."""
        observation = self._create_episode(self._reference_instance).observe("central")
        return self._state_adapter.build_observation_space(observation)

    def state(self) -> Floats32:
        """Return the undelayed flat `central` observation, for a critic or a mixer."""
        return self.encode_state(self.episode.observe("central"))

    def encode_state(self, observation: Any, *batch_shape: int) -> Floats32:
        """Return the flat form [*batch_shape, values] of a solver's `central` observation."""
        self._state_adapter.params = self.params
        return np.asarray(self._state_adapter.observation(observation, *batch_shape))

    def solution(self) -> list[Any]:
        """Return the actions so far, in the form that `check` and solution files take."""
        return list(self._applied_actions)

    def render(self) -> Any:
        """Return the picture of `show` as uint8 [height, width, 3], with future steps idle."""
        if not (self.render_mode and self.problem.picture):
            return None
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        actions = replay_solution(self.problem, self.instance, self.solution(), pad_with_idle=True)[
            1
        ]
        canvas = FigureCanvasAgg(Figure((13, 7), dpi=80, layout="constrained"))
        resolve_reference(self.problem.picture)(canvas.figure, self.instance, actions)
        canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3].copy()
