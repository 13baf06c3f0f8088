"""Learning speed against a plain loop, and the gain from deviating. `speed` or `deviation` runs one part."""

import copy
import sys
import time

import numpy as np
import torch
from timing import best_time
from torch import nn
from torch.nn.functional import logsigmoid, smooth_l1_loss

from fedpact.workers import Crew, random_policy, threshold_policy
from fedpact.workers.actors import MarkovGame
from fedpact.workers.deviation import deviation_gain
from fedpact.workers.environment import WorkersEnv
from fedpact.workers.learning import train, vtrace
from fedpact.workers.store import Learning


def plain_update(crew, settings):
    """One APPO update with a network and an optimiser for each worker, stepping one episode at a time."""
    env, size = WorkersEnv(crew), crew.observation_size
    nets = {
        agent: nn.Sequential(nn.Linear(size, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2))
        for agent in env.possible_agents
    }
    optimisers = {agent: torch.optim.Adam(net.parameters(), settings.learning_rate) for agent, net in nets.items()}
    targets, rng = copy.deepcopy(nets), np.random.default_rng(0)

    def update():
        seen, steps = {agent: [] for agent in nets}, {agent: [] for agent in nets}
        for episode in range(settings.episodes):
            observed, _ = env.reset(seed=episode)
            while env.agents:
                with torch.no_grad():
                    logits = {agent: float(net(torch.from_numpy(observed[agent]))[0]) for agent, net in nets.items()}
                actions = {agent: int(rng.logistic() < logit) for agent, logit in logits.items()}
                following, rewards, *_ = env.step(actions)
                for agent in nets:
                    seen[agent].append(observed[agent])
                    steps[agent].append((2.0 * actions[agent] - 1, logits[agent], rewards[agent]))
                observed = following
        for agent, net in nets.items():
            inputs = torch.from_numpy(np.stack(seen[agent])).view(2, -1, crew.horizon, size)
            for x, rest in zip(inputs, torch.tensor(steps[agent]).view(2, -1, crew.horizon, 3), strict=True):
                signs, behaviour, rewards = rest.unbind(-1)
                logits, values = net(x).unbind(-1)
                then = logsigmoid(signs * behaviour)
                with torch.no_grad():
                    target = logsigmoid(signs * targets[agent](x)[..., 0])
                    returns, advantages = vtrace(target - then, rewards, values, 0.95)
                    advantages /= advantages.square().mean(dim=1, keepdim=True).sqrt().clamp(min=0.5)
                ratio = ((then - target).clamp(max=np.log(2)) + logsigmoid(signs * logits) - then).exp()
                gain = torch.minimum(ratio * advantages, ratio.clamp(0.7, 1.3) * advantages)
                openness = logsigmoid(logits) - logits / 2
                optimisers[agent].zero_grad()
                (0.3 * smooth_l1_loss(values, returns) - (gain + 0.2 * openness).mean()).backward()
                nn.utils.clip_grad_norm_(net.parameters(), 0.5)
                optimisers[agent].step()

    return update


def speed():
    crew, settings = Crew(20), Learning(updates=30)
    steps = crew.workers * crew.horizon * settings.episodes
    ours = best_time(lambda: train(MarkovGame(crew), settings), clock=time.process_time)[0] / settings.updates
    plain, _ = best_time(plain_update(crew, settings), 2, time.process_time)
    print(f"agent-steps a CPU-second: {steps / ours:,.0f} against {steps / plain:,.0f}, {plain / ours:.0f}x")


def deviation():
    for algorithm in ("appo", "impala"):
        for crew in map(Crew, (5, 10, 20)):
            began = time.process_time()
            policy = train(MarkovGame(crew), Learning(algorithm)).policy
            report(f"{algorithm}, {crew.workers} workers, {time.process_time() - began:.0f} CPU-s", crew, policy)
    report("threshold, 10 workers", Crew(10), threshold_policy)
    report("random, 10 workers", Crew(10), random_policy)


def report(name, crew, policy):
    found = deviation_gain(crew, policy)
    gains = " ".join(f"{gain:.1%}" for gain in found.gains.max(axis=0))
    print(f"{name}: greatest gain by budget {gains} (standard error at most {found.errors.max():.1%})", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in sys.argv[1:] or ["speed", "deviation"]:
        {"speed": speed, "deviation": deviation}[part]()
