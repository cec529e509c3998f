"""A PettingZoo parallel environment for any problem that has `local` observations."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from problems.arrays import Bools, Floats32
from problems.errors import InvalidSolution
from problems.protocol import Problem
from rl.envs.adapter import Observation, build_agent_space, select_row
from rl.envs.single import ProblemEnv


class LinkEnv(ParallelEnv):
    """Each link is an agent, and all share the step's reward. The arguments are `ProblemEnv`'s."""

    def __init__(self, problem: Problem | str, *args: Any, **kwargs: Any) -> None:
        self.joint = joint = ProblemEnv(problem, *args, information="local", **kwargs)
        self.render_mode = joint.render_mode
        self.metadata = {"name": f"{joint.problem.name}_v0", **joint.metadata}
        self.possible_agents = [f"link_{link}" for link in range(len(joint.adapter.low))]
        self.agents: list[str] = []
        self.observation_spaces = self._split_space(joint.observation_space)
        self.action_spaces = self._split_space(joint.action_space)

    @property
    def params(self) -> Any:
        """The parameters of the current instance."""
        return self.joint.params

    @property
    def episode(self) -> Any:
        """The problem's current `Episode`."""
        return self.joint.episode

    @property
    def state_space(self) -> spaces.Space:
        """The space of `state()`."""
        return self.joint.state_space

    @property
    def np_random(self) -> np.random.Generator:
        """The generator from which instances are sampled."""
        return self.joint.np_random

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        self.joint.np_random = rng

    def observation_space(self, agent: str) -> spaces.Space:
        """Return the observation space of `agent`."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """Return the action space of `agent`."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        """Start an episode as `ProblemEnv.reset` does; return observations and infos by agent."""
        # PettingZoo's API test requires that the key "options" is accepted.
        options = {key: value for key, value in (options or {}).items() if key != "options"}
        observation, _ = self.joint.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._split_observation(observation), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        """Apply one action for each agent, and return the five results of a step by agent."""
        agents = self.agents
        try:
            joint_action = [actions[agent] for agent in agents]
        except KeyError as error:
            raise InvalidSolution(f"actions has no entry for agent {error}.") from None
        if agents and len(actions) > len(agents):
            unknown_agents = [agent for agent in actions if agent not in agents]
            raise InvalidSolution(f"actions has entries for unknown agents: {unknown_agents}.")
        observation, reward, terminated, _, score = self.joint.step(joint_action)
        self.agents = [] if terminated else agents
        return (
            self._split_observation(observation),
            dict.fromkeys(agents, reward),
            dict.fromkeys(agents, terminated),
            dict.fromkeys(agents, False),
            {agent: score.copy() for agent in agents},
        )

    def action_masks(self) -> dict[str, Bools]:
        """Return, by agent, a flag for each valid choice."""
        return dict(zip(self.possible_agents, self.joint.action_masks(), strict=True))

    def state(self) -> Floats32:
        """Return the undelayed flat `central` observation, for a critic or a mixer."""
        return self.joint.state()

    def solution(self) -> list[Any]:
        """Return the actions so far, in the form that `check` and solution files take."""
        return self.joint.solution()

    def render(self) -> Any:
        """Return the picture of `show` as uint8 [height, width, 3], with future steps idle."""
        return self.joint.render()

    def _split_space(self, joint_space: spaces.Space) -> dict[str, spaces.Space]:
        """Return a separate copy of one row of `joint_space` for each agent."""
        agent_space = build_agent_space(joint_space)
        return {agent: deepcopy(agent_space) for agent in self.possible_agents}

    def _split_observation(self, observation: Observation) -> dict[str, Observation]:
        """Return each agent's row of a `local` observation."""
        agents = self.possible_agents
        return {agent: select_row(observation, index) for index, agent in enumerate(agents)}
