"""The workers as a PettingZoo environment, for researchers who bring their own learner."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

from fedpact.workers.crew import Crew, Episodes


class WorkersEnv(ParallelEnv):  # type: ignore[misc]
    """One episode at a time. Action 1 works and 0 rests.

    Without a `budget`, each episode draws one from the crew's range, uniformly in its logarithm.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "fedpact_workers_v0", "render_modes": []}
    render_mode = None

    def __init__(self, crew: Crew, budget: float | None = None) -> None:
        self.crew = crew
        self.budget = budget
        self.possible_agents = [f"worker_{index}" for index in range(crew.workers)]
        self.agents: list[str] = []
        self._observation_spaces = {
            agent: Box(-np.inf, np.inf, (crew.observation_size,)) for agent in self.possible_agents
        }
        self._action_spaces: dict[str, Any] = {agent: Discrete(2) for agent in self.possible_agents}
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> Box:
        """An unbounded vector of the features that `Episodes.observe` describes."""
        return self._observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Two actions: 0 rests and 1 works."""
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, Any], ...]:
        """Start an episode, and return the observations and the infos by agent. `options` is ignored."""
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        drawn = np.exp(self._rng.uniform(*np.log(self.crew.budget_range)))
        self.episode = Episodes(self.crew, [drawn if self.budget is None else self.budget])
        self.agents = list(self.possible_agents)
        return self._by_agent(self.episode.observe()[:, 0]), self._infos()

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        """Return the observations, rewards, terminations, truncations and infos, each by agent.

        All agents terminate together at the horizon. An info holds what its worker has collected and earned so far.
        """
        works = np.array([[bool(actions[agent])] for agent in self.possible_agents])
        rewards = self.episode.step(works, self._rng.standard_normal(works.shape))
        over = self.episode.time == self.crew.horizon
        self.agents = [] if over else self.agents
        return (
            self._by_agent(self.episode.observe()[:, 0]),
            self._by_agent(rewards[:, 0].tolist()),
            dict.fromkeys(self.possible_agents, over),
            dict.fromkeys(self.possible_agents, False),
            self._infos(),
        )

    def _by_agent(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self) -> dict[str, Any]:
        totals = zip(self.episode.collected[:, 0], self.episode.earned[:, 0], strict=True)
        return self._by_agent({"collected": float(data), "earned": float(pay)} for data, pay in totals)
