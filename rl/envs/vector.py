"""Gymnasium vector environments on the batched simulators."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from problems.arrays import Bools, Floats, Floats32
from problems.batches import get_common_params
from problems.errors import InputError, InvalidSolution
from problems.protocol import Problem
from rl.envs.adapter import Observation, build_agent_space, reshape_if_compatible, select_row
from rl.envs.instances import InstanceQueue, sample_seed
from rl.envs.pools import UNASSIGNED, BatchObservation, EpisodePool
from rl.envs.single import ProblemEnv, validate_option_keys

MAX_ENV_COUNT = 100_000

Seeds = int | Sequence[int | None] | None
PoolFactory = Callable[[ProblemEnv, int], EpisodePool]
"""Builds the pool from the single environment and the number of copies."""


class BatchEnv(VectorEnv):
    """`num_envs` copies of `single_env`, which behave as they would in a `SyncVectorEnv`.

    At an episode's end, the info dictionary holds only the objective.
    """

    def __init__(
        self,
        single_env: ProblemEnv,
        create_pool: PoolFactory,
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        if single_env.render_mode:
            mode = single_env.render_mode
            raise InputError(f"render_mode={mode!r} requires vectorization_mode='sync'.")
        if not 1 <= num_envs <= MAX_ENV_COUNT:
            raise InputError(f"num_envs={num_envs} must be from 1 to {MAX_ENV_COUNT}.")
        self.single_env = single_env
        self.adapter = single_env.adapter
        self.num_envs = num_envs
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = single_env.observation_space
        self.single_action_space = single_env.action_space
        self.observation_space = batch_space(single_env.observation_space, num_envs)
        self.action_space = batch_space(single_env.action_space, num_envs)
        self._pool = create_pool(single_env, num_envs)
        # Both lists are empty until the first reset, so that clones of an unseeded env differ.
        self._queues: list[InstanceQueue] = []
        self._batch_observations: list[BatchObservation] = []
        self._returns = np.zeros(num_envs)
        self._needs_reset = np.zeros(num_envs, bool)

    @property
    def params(self) -> Any:
        """The parameters of the instances in the newest batch."""
        return self.adapter.params

    @property
    def single_state_space(self) -> Any:
        """The space of one row of `state()`."""
        return self.single_env.state_space

    @property
    def np_random(self) -> np.random.Generator:
        """The generator that seeds the copies. Assigning it reseeds every copy."""
        return super().np_random

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        self._np_random = rng
        self._np_random_seed = -1  # Gymnasium's value for an unknown seed
        self._create_queues()

    @property
    def solver_observation(self) -> Any:
        """All copies' observations in a solver's form, with a leading axis of copies."""
        return self._get_single_batch().delayed

    @property
    def undelayed_observation(self) -> Any:
        """The same as `solver_observation`, without `state_delay`."""
        return self._get_single_batch().undelayed

    def reset(self, *, seed: Seeds = None, options: dict | None = None) -> tuple[Any, dict]:
        """Start new episodes; copy i takes the seed `seed` + i, or `seed[i]` from a sequence.

        `options` may hold "reset_mask" [copies], which selects the copies to reset, and either
        "instances", with one for each copy, or one "instance" for all.
        """
        options = options or {}
        validate_option_keys(options, ["instance", "instances", "reset_mask"])
        mask = parse_reset_mask(options, self.num_envs)
        if not mask.all():
            self._require_first_reset()
        env_indices = np.flatnonzero(mask).tolist()
        seeds = self._parse_seeds(seed)
        instances = self._parse_instances(options, env_indices)

        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        if not self._queues:
            self._create_queues()
        for env_index in env_indices:
            if (env_seed := seeds[env_index]) is not None:
                self._queues[env_index].set_seed(env_seed)
        if not instances:
            instances = [self._queues[env_index].pop_instance() for env_index in env_indices]
        self._pool.start_episodes(mask, instances)
        self._returns[mask] = 0
        self._needs_reset[mask] = False
        return self._update_observation(), {}

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict]:
        """Apply `actions` [copies, ...], and reset finished copies as `autoreset_mode` says."""
        self._require_first_reset()
        restart_mask = self._needs_reset
        has_restarts = bool(np.count_nonzero(restart_mask))
        if has_restarts and self.autoreset_mode == AutoresetMode.DISABLED:
            raise RuntimeError(
                f"Copies {np.flatnonzero(restart_mask).tolist()} have terminated, and "
                "autoreset_mode='Disabled': call reset(options={'reset_mask': ...})."
            )
        try:
            choices = self.adapter.reshape_action(actions, self.num_envs)
            if has_restarts:
                choices = choices.copy()
                choices[restart_mask] = 0  # these actions are ignored, so they cannot be invalid
            # Only taskmap's adapter reads the observation, and its pool returns a single one.
            observation = self._batch_observations[0].delayed
            decoded_actions = self.adapter.action(choices, observation, self.num_envs)
            rewards, terminated = self._pool.step(decoded_actions)
        except InvalidSolution as error:
            raise self.adapter.build_action_error(actions) from error

        self._returns += rewards
        info: dict[str, Any] = {}
        if np.count_nonzero(terminated):
            sign = 1 if self.single_env.problem.maximise else -1
            info = {"objective": sign * self._returns * terminated, "_objective": terminated.copy()}
            self._returns[terminated] = 0
        if self.autoreset_mode != AutoresetMode.SAME_STEP:
            self._needs_reset = terminated.copy()
        elif info:
            info = self._build_final_info(info, terminated)
            restart_mask = terminated
            has_restarts = True
        if has_restarts:
            self._pool.start_next_episodes(restart_mask, self._queues)
        return self._update_observation(), rewards, terminated, np.zeros(self.num_envs, bool), info

    def action_masks(self) -> Bools:
        """Return the copies' masks of valid choices, with a leading axis of copies."""
        self._require_first_reset()
        return self._encode_batches(self._batch_observations, self.adapter.compute_masks)

    def state(self) -> Floats32:
        """Return the undelayed flat `central` observations, as [copies, values]."""
        self._require_first_reset()
        return self._encode_batches(self._pool.observe_state(), self.single_env.encode_state)

    def iter_observations(self) -> Iterator[Any]:
        """Return an iterator over the copies' observations, each as a solver would receive it."""

        def iter_rows(value: Any, name: str = "") -> Iterator[Any]:
            if isinstance(value, tuple) and name not in self.single_env.problem.constants:
                fields = map(iter_rows, value, getattr(value, "_fields", ()), strict=True)
                return map(type(value), *fields, strict=False)
            return iter(value) if isinstance(value, np.ndarray) else repeat(value)

        return iter_rows(self.solver_observation)

    def _require_first_reset(self) -> None:
        if not self._batch_observations:
            raise RuntimeError("No episode is running: call reset() for all copies.")

    def _get_single_batch(self) -> BatchObservation:
        """Return the observation of the batch that holds all copies, or raise RuntimeError."""
        self._require_first_reset()
        if len(self._batch_observations) > 1:
            raise RuntimeError("After a partial reset, the copies are in different batches.")
        return self._batch_observations[0]

    def _create_queues(self) -> None:
        """Give each copy a new instance queue, with a seed sampled from `np_random`."""
        sampler = self.single_env.sampler
        rng = self.np_random
        self._queues = [InstanceQueue(sampler, sample_seed(rng)) for _ in range(self.num_envs)]

    def _parse_seeds(self, seed: Seeds) -> list[int | None]:
        """Return the seed, or None, of each copy."""
        if seed is None:
            return [None] * self.num_envs
        if isinstance(seed, int | np.integer):
            seed = range(int(seed), int(seed) + self.num_envs)
        seeds = list(seed)
        self._validate_length("seed", seeds)
        for env_seed in seeds:
            if env_seed is not None and not (
                isinstance(env_seed, int | np.integer) and env_seed >= 0
            ):
                raise InputError(f"seed={env_seed!r} must be a non-negative integer or None.")
        return seeds

    def _parse_instances(self, options: Mapping[str, Any], env_indices: list[int]) -> list[Any]:
        """Return the validated instances in `options` for `env_indices`; [] if it has none."""
        instance = options.get("instance")
        instances = options.get("instances")
        if instance is not None and instances is not None:
            raise InputError("options must not hold both 'instance' and 'instances'.")
        if instance is not None:
            self.single_env.validate_instance(instance)
            return [instance] * len(env_indices)
        if instances is None:
            return []
        instances = list(instances)
        self._validate_length("options['instances']", instances)
        instances = [instances[env_index] for env_index in env_indices]
        for instance in instances:
            self.single_env.validate_instance(instance)
        get_common_params(instances)
        return instances

    def _validate_length(self, name: str, values: Sequence[Any]) -> None:
        """Raise InputError unless the argument `name` has one of its `values` for each copy."""
        if len(values) != self.num_envs:
            raise InputError(
                f"{name} has {len(values)} entries, not one for each of {self.num_envs} copies."
            )

    def _build_final_info(self, info: dict, terminated: Bools) -> dict:
        """Return Gymnasium's info for a step that ends episodes and also starts the next ones."""
        observation = self._update_observation()
        final_observations = np.full(self.num_envs, None)
        for env_index in np.flatnonzero(terminated).tolist():
            final_observations[env_index] = select_row(observation, env_index)
        return {
            "final_obs": final_observations,
            "_final_obs": terminated.copy(),
            "final_info": info,
            "_final_info": terminated.copy(),
        }

    def _update_observation(self) -> Observation:
        """Store the pool's current observations, and return them encoded."""
        self._batch_observations = self._pool.observe()
        return self._encode_batches(self._batch_observations, self.adapter.observation)

    def _encode_batches(
        self, batches: list[BatchObservation], encode: Callable[[Any, int], Any]
    ) -> Any:
        """Call `encode(observation, row_count)` on each batch, and sort the rows by
        sub-environment index, without the UNASSIGNED ones."""
        outputs = []
        for batch in batches:
            self.adapter.params = batch.params
            outputs.append(encode(batch.delayed, len(batch.env_indices)))
        if len(outputs) == 1:
            return outputs[0]
        env_indices = np.concatenate([batch.env_indices for batch in batches])
        rows = np.flatnonzero(env_indices != UNASSIGNED)
        rows = rows[env_indices[rows].argsort()]
        if isinstance(outputs[0], dict):
            return {
                name: np.concatenate([output[name] for output in outputs])[rows]
                for name in outputs[0]
            }
        return np.concatenate(outputs)[rows]


def parse_reset_mask(options: Mapping[str, Any], env_count: int) -> Bools:
    """Return the validated `options["reset_mask"]` [env_count]; all True if there is none."""
    mask = np.asarray(options.get("reset_mask", np.ones(env_count, bool)))
    if mask.shape != (env_count,) or mask.dtype != bool or not mask.any():
        raise InputError(
            f"options['reset_mask']={mask!r:.100} must be a boolean array of shape "
            f"({env_count},) with at least one True."
        )
    return mask


class PerAgentEnv(VectorWrapper):
    """Presents each agent as a copy, for single-agent trainers.

    Row e × `agent_count` + i is agent i of episode e.
    """

    env: BatchEnv

    def __init__(self, env: BatchEnv) -> None:
        super().__init__(env)
        self.adapter = env.adapter
        self.agent_count = len(env.adapter.low)
        self.autoreset_mode = env.autoreset_mode
        self.single_observation_space = build_agent_space(env.single_observation_space)
        self.single_action_space = build_agent_space(env.single_action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def num_envs(self) -> int:  # type: ignore[override]
        """The number of rows: episodes × agents."""
        return self.env.num_envs * self.agent_count

    @property
    def params(self) -> Any:
        """The parameters of the instances in the newest batch."""
        return self.adapter.params

    @property
    def single_state_space(self) -> Any:
        """The space of one row of `state()`."""
        return self.env.single_state_space

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Any, dict]:
        """Reset as `BatchEnv` does. Seeds and instances are by episode; "reset_mask" is by row."""
        options = options or {}
        mask = parse_reset_mask(options, self.num_envs).reshape(-1, self.agent_count)
        partial_episodes = np.flatnonzero(mask.any(axis=1) & ~mask.all(axis=1)).tolist()
        if partial_episodes:
            raise InputError(
                f"options['reset_mask'] must select all {self.agent_count} rows of an episode or "
                f"none, but selects only some rows of episodes {partial_episodes}."
            )
        observation, info = self.env.reset(seed=seed, options=options | {"reset_mask": mask[:, 0]})
        return _merge_leading_axes(observation), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict]:
        """Apply `actions` [rows, ...]. All rows of an episode get its reward, flags and info."""
        joint_shape = self.env.action_space.shape or ()
        joint_actions = reshape_if_compatible(actions, joint_shape, self.action_space.shape or ())
        if joint_actions is None:
            raise self.adapter.build_action_error(actions)
        observation, rewards, terminated, truncated, info = self.env.step(joint_actions)
        info = self._repeat_for_agents(info)
        for row in np.flatnonzero(info.get("_final_obs", ())).tolist():
            info["final_obs"][row] = select_row(info["final_obs"][row], row % self.agent_count)
        return (
            _merge_leading_axes(observation),
            self._repeat_for_agents(rewards),
            self._repeat_for_agents(terminated),
            self._repeat_for_agents(truncated),
            info,
        )

    def action_masks(self) -> Bools:
        """Return a flag for each valid choice, as [rows, choices]."""
        return _merge_leading_axes(self.env.action_masks())

    def state(self) -> Floats32:
        """Return the undelayed flat `central` observation of each row's episode: [rows, values]."""
        return self._repeat_for_agents(self.env.state())

    def _repeat_for_agents(self, values: Any) -> Any:
        """Expand an array [episodes, ...], or a nested dictionary of them, to [rows, ...]."""
        if isinstance(values, dict):
            return {name: self._repeat_for_agents(value) for name, value in values.items()}
        return values.repeat(self.agent_count, axis=0)


def _merge_leading_axes(values: Any) -> Any:
    """Reshape an array [episodes, agents, ...], or a dictionary of them, to [rows, ...]."""
    if isinstance(values, dict):
        return {name: _merge_leading_axes(array) for name, array in values.items()}
    return values.reshape(-1, *values.shape[2:])


def create_vector_env(
    problem: Problem,
    create_pool: PoolFactory,
    num_envs: int = 1,
    *,
    per_agent: bool = False,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **kwargs: Any,
) -> Any:
    """Return the vector form of `ProblemEnv(problem, **kwargs)`, with `num_envs` episodes."""
    if per_agent and (information := kwargs.setdefault("information", "local")) != "local":
        raise InputError(f"per_agent=True requires information='local', not {information!r}.")
    env = BatchEnv(ProblemEnv(problem, **kwargs), create_pool, num_envs, autoreset_mode)
    return PerAgentEnv(env) if per_agent else env
