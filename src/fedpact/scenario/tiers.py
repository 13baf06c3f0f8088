"""Work out whichever of σ, ε and cost a tier leaves out, from stated settings alone."""

from fedpact.contract import PrivacyTier
from fedpact.scenario.privacy import Privacy, Tier
from fedpact.scenario.schema import Scenario


def resolve_tiers(scenario: Scenario) -> tuple[PrivacyTier, ...]:
    """The scenario's tiers in their order. There are none without privacy."""
    section = scenario.privacy
    return tuple(_resolve(scenario, section, tier) for tier in section.tiers) if section else ()


def _resolve(scenario: Scenario, section: Privacy, tier: Tier) -> PrivacyTier:
    if tier.sigma == 0:
        if tier.cost is None and scenario.market and scenario.market.buys:
            raise scenario.problem(f"privacy.tiers.{tier.name} has no ε for leak_price to price. Give its cost.")
        return PrivacyTier(name=tier.name, sigma=0, local_steps=None, cost=tier.cost or 0, epsilon=None)
    round_keys = [] if tier.local_steps else ["local_steps"]
    round_keys += ["learning_rate"] if section.unit == "client" else []
    run_keys = [*round_keys, "rounds"]

    def require(keys: list[str], wanted: str) -> None:
        if not scenario.states(*keys):
            missing = " and ".join(f"training.{key}" for key in keys if not scenario.states(key))
            raise scenario.problem(f"privacy.tiers.{tier.name} needs its {wanted}. Give that, or {missing}.")

    rounds = scenario.training_settings().planned_releases
    noise = scenario.noise(tier.sigma or 1.0, tier.local_steps)
    if tier.epsilon is not None:
        require(run_keys, "sigma")
        if noise.appraisal_sigma and tier.epsilon <= 1.05 * noise.epsilon(0):
            raise scenario.problem(
                f"market.appraisal would spend all of the ε of privacy.tiers.{tier.name}. Lower it, or raise that."
            )
        noise = noise.calibrated(tier.epsilon, rounds)
        if (reached := noise.epsilon(rounds)) < 0.99 * tier.epsilon:  # the accountant's bounds leave gaps at huge ε
            raise scenario.problem(
                f"privacy.tiers.{tier.name}.epsilon is {tier.epsilon:g}, but no noise is known to spend just that. "
                f"The nearest is {reached:.4g}. Give that or less, or give sigma."
            )
    cost = tier.cost
    if cost is None:
        require(round_keys if section.unit == "client" else run_keys, "cost")
        by_epsilon = section.unit == "record" and tier.epsilon
        cost = section.leak_price * (by_epsilon or noise.leakage(rounds))
    return PrivacyTier(
        name=tier.name,
        sigma=noise.sigma,
        local_steps=noise.local_steps if tier.local_steps or scenario.states("local_steps") else None,
        cost=cost,
        epsilon=tier.epsilon or (noise.epsilon(rounds) if scenario.states(*run_keys) else None),
    )
