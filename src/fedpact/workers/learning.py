"""IMPALA and APPO for stacked networks. Workers share no weights, so one pass trains each on its own."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, smooth_l1_loss

from fedpact.events import Stage, advance
from fedpact.workers.actors import MarkovGame, Rollout, act, rollouts
from fedpact.workers.policies import LAYERS, NetworkPolicy, Trained
from fedpact.workers.settings import Learning

_TRACE_DECAY = 0.95  # lower, the critic's errors can make a worker turn down well-paid work
_CLIP = 0.3
_TARGET_EVERY = 2  # updates between refreshes of APPO's target network
_APPO_MINIBATCHES = 2
_BARRIER_WEIGHT = 0.2  # lower, small crews settle early on taking turns
_LEAST_ADVANTAGE_SCALE = 0.5
_VALUE_WEIGHT = 0.3


def vtrace(log_ratios: Tensor, rewards: Tensor, values: Tensor, decay: float = 1.0) -> tuple[Tensor, Tensor]:
    """V-trace targets and advantages (Espeholt et al., 2018), with time on axis 1.

    `log_ratios` is log π − log μ. Episodes are whole, so nothing is discounted and the last value is zero. Both
    truncation levels are 1, and `decay` is the paper's λ.
    """
    ratios = log_ratios.clamp(max=0).exp()
    next_values = torch.cat([values[:, 1:], torch.zeros_like(values[:, :1])], dim=1)
    errors = ratios * (rewards + next_values - values)
    for step in range(values.shape[1] - 2, -1, -1):
        errors[:, step].addcmul_(ratios[:, step], errors[:, step + 1], value=decay)
    # An advantage ρ·(r + v′ − V), with v′ mixed by λ as the targets are, is this same sum.
    return values + errors, errors


def forward(weights: dict[str, Tensor], observations: Tensor) -> tuple[Tensor, Tensor]:
    """Logits and values for (networks, steps, episodes, features)."""
    hidden = observations.flatten(1, 2)
    for layer in range(LAYERS):
        if layer:
            hidden = hidden.relu_()
        hidden = torch.baddbmm(weights[f"bias{layer}"], hidden, weights[f"weight{layer}"])
    logits, per_step = hidden.unflatten(1, observations.shape[1:3]).unbind(-1)
    steps_left = torch.arange(observations.shape[1], 0, -1)[:, None]
    return logits, per_step * steps_left


class PolicyLearner:
    """An actor-critic learner for stacked networks, which corrects for the actors' lag by V-trace.

    IMPALA maximises log π·A, with A the V-trace advantage. APPO maximises PPO's clipped surrogate, min(r·A, clip(r, 1
    − ε, 1 + ε)·A), with the ratio r taken to a target network. Both add a Huber loss for the critic, and a log
    barrier that keeps the chance of working away from 0 and 1.
    """

    def __init__(self, start: NetworkPolicy, settings: Learning) -> None:
        self.settings = settings
        self.updates = 0
        self.weights = {name: torch.tensor(value, requires_grad=True) for name, value in start.weights.items()}
        self.optimiser = torch.optim.Adam(self.weights.values(), settings.learning_rate, fused=True)

    def snapshot(self) -> NetworkPolicy:
        """A NumPy copy of the current weights, which later updates leave alone."""
        return NetworkPolicy({name: value.detach().numpy().copy() for name, value in self.weights.items()})

    def learn(self, rollout: Rollout) -> None:
        """One update: an Adam step for each minibatch of episodes. The learning rate and the barrier then decay."""
        remaining = 1 - self.updates / self.settings.updates
        self.optimiser.param_groups[0]["lr"] = self.settings.learning_rate * remaining
        if self.updates % _TARGET_EVERY == 0:
            self.target = {name: value.detach().clone() for name, value in self.weights.items()}
        arrays = [torch.from_numpy(a) for a in (rollout.observations, rollout.works, rollout.logits, rollout.rewards)]
        parts = _APPO_MINIBATCHES if self.settings.algorithm == "appo" else 1
        barrier_weight = _BARRIER_WEIGHT * (remaining**2 + 0.01)
        for part in range(parts):
            observations, works, behaviour, rewards = (array[:, :, part::parts].contiguous() for array in arrays)
            self.optimiser.zero_grad()
            signs = 2.0 * works - 1  # so that the log probability of an action is logsigmoid(sign·logit)
            self._loss(observations, signs, behaviour, rewards, barrier_weight).backward()
            self._clip_gradients()
            self.optimiser.step()
        self.updates += 1

    def _clip_gradients(self) -> None:
        """Divide each network's gradient by its own norm, or by 0.5 if the norm is smaller."""
        gradients = [value.grad for value in self.weights.values() if value.grad is not None]
        norms = torch.cat([gradient.flatten(1) for gradient in gradients], dim=1).norm(dim=1)
        for gradient in gradients:
            gradient /= norms.clamp(min=0.5)[:, None, None]

    def _loss(
        self, observations: Tensor, signs: Tensor, behaviour: Tensor, rewards: Tensor, barrier_weight: float
    ) -> Tensor:
        logits, values = forward(self.weights, observations)
        log_current, log_behaviour = logsigmoid(signs * logits), logsigmoid(signs * behaviour)
        appo = self.settings.algorithm == "appo"
        with torch.no_grad():
            log_target = logsigmoid(signs * forward(self.target, observations)[0]) if appo else log_current
            targets, advantages = vtrace(log_target - log_behaviour, rewards, values, _TRACE_DECAY)
            # At small budgets fatigue is far above the pay, and those episodes would dominate the gradient.
            advantages /= advantages.square().mean(dim=(0, 1)).sqrt().clamp(min=_LEAST_ADVANTAGE_SCALE)
        if appo:
            # The ratio to the target network, truncated where the actor's policy was far from it (IMPACT).
            ratio = ((log_behaviour - log_target).clamp(max=np.log(2)) + log_current - log_behaviour).exp()
            surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)
        else:
            surrogate = log_current * advantages
        # A log barrier in place of an entropy bonus, whose gradient vanishes just when a worker stops exploring.
        log_barrier = logsigmoid(logits) - logits / 2
        value_losses = smooth_l1_loss(values, targets, reduction="none")
        losses = _VALUE_WEIGHT * value_losses - surrogate - barrier_weight * log_barrier
        return losses.mean(dim=(1, 2)).sum()


def train(game: MarkovGame, settings: Learning, start: NetworkPolicy | None = None) -> Trained:
    """Learn a policy for each learner in `game`, from `start` or from random weights."""
    seeds = np.random.SeedSequence(settings.seed)
    crew = game.crew
    networks = crew.workers if game.deviators is None else len(game.deviators)
    learner = PolicyLearner(start or NetworkPolicy.untrained(crew, networks, np.random.default_rng(seeds)), settings)

    def jobs() -> Iterator[partial[Rollout]]:
        while True:
            yield partial(act, game, learner.snapshot(), settings.episodes, seeds.spawn(1)[0])

    rewards = []
    with closing(rollouts(jobs(), settings.lag, settings.actors)) as stream:
        for update in range(settings.updates):
            rollout = next(stream)
            learner.learn(rollout)
            rewards.append(float(rollout.rewards.mean()))
            advance(Stage.POLICY, update + 1, settings.updates, f"{networks} workers ({settings.algorithm})")
    return Trained(learner.snapshot(), tuple(rewards))
