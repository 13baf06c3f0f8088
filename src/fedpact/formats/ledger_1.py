"""The terms of ledger format 1, as plain data in the layout of format 2.

Format 1 held claims on a budget and the constants of a pool, not sums. These are its rules for turning them into
money. They must never change, so they share no formula with today's planning.
"""

import math
from typing import Any, Literal

from pydantic import Field

from fedpact.arrays import apportion
from fedpact.money import to_minor
from fedpact.records import Record


class _Party(Record):
    name: str
    claim: float = Field(gt=0)
    samples: int = Field(gt=0)
    tier: str | None = None
    sigma: float | None = Field(default=None, gt=0)
    worker_earnings: tuple[float, ...] = ()


class _Pool(Record):
    scale: float
    loss_floor: float
    noise_weight: float
    base_reward: float


class _Audit(Record):
    policy: Literal["withhold", "report"]
    parameters: int
    quiet_directions: int
    promises: tuple[dict[str, Any], ...]


class _Contract(Record):
    currency: str
    decimals: int = Field(ge=0, le=4)
    budget: float
    pool: _Pool | None
    parties: tuple[_Party, ...] = Field(min_length=1)
    outsiders: dict[int, str] = Field(default_factory=dict)
    rounds: int
    by_contribution: float = 0
    audit: _Audit | None = None


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Terms that pay exactly what the `stored` ones did."""
    old, scenario = _Contract.model_validate(stored["contract"]), stored["scenario"]
    payments = scenario["payments"]
    limits = {owner["name"]: owner["max_epsilon"] for owner in (scenario["market"] or {}).get("owners", ())}
    owners = [
        {
            "name": party.name,
            "samples": party.samples,
            "tier": party.tier,
            "noise": _noise(party, scenario),
            "max_epsilon": limits.get(party.name),
            "pay": pay,
            "worker_pay": _wages(party, old.decimals),
        }
        for party, pay in zip(old.parties, _pay(old), strict=True)
    ]
    method = payments["valuation"] or ("shapley" if old.by_contribution else None)
    contract = {
        "currency": old.currency,
        "decimals": old.decimals,
        "training": scenario["training"] | {"rounds": old.rounds, "seed": scenario["seed"]},
        "owners": owners,
        "outsiders": old.outsiders,
        "by_contribution": old.by_contribution,
        "valuation": payments | {"method": method} if method else None,
        "audit_policy": old.audit.policy if old.audit else payments["audit"],
        "audit": old.audit.model_dump() | {"bounds": old.audit.promises} if old.audit else None,
    }
    return stored | {"format": 1, "contract": contract}


def _pay(old: _Contract) -> list[dict[str, int]]:
    budget, claims = to_minor(old.budget, old.decimals), [party.claim for party in old.parties]
    by_claims, _ = apportion(budget, [1 - old.by_contribution, old.by_contribution])
    pool, base = [0] * len(claims), 0
    if old.pool:
        sigmas = [party.sigma or math.inf for party in old.parties]
        loss = old.pool.loss_floor + old.pool.noise_weight * math.fsum(sigma * sigma for sigma in sigmas)
        pool = apportion(to_minor(old.pool.scale / loss, old.decimals), [1 / sigma for sigma in sigmas])
        base = to_minor(old.pool.base_reward, old.decimals)
    columns = zip(apportion(budget, claims), apportion(by_claims, claims), pool, strict=True)
    return [{"data": data, "guaranteed": kept, "pool": share, "base": base} for data, kept, share in columns]


def _wages(party: _Party, decimals: int) -> list[int]:
    total = to_minor(math.fsum(party.worker_earnings), decimals)
    return apportion(total, party.worker_earnings)


def _noise(party: _Party, scenario: dict[str, Any]) -> dict[str, Any] | None:
    if party.sigma is None:
        return None
    privacy, training = scenario["privacy"], scenario["training"]
    (tier,) = (tier for tier in privacy["tiers"] if tier["name"] == party.tier)
    return {
        "unit": privacy["unit"],
        "sigma": party.sigma,
        "local_steps": tier["local_steps"] or training["local_steps"],
        "clip": privacy["clip"],
        "delta": privacy["delta"],
        "sample_rate": privacy["sample_rate"],
        "learning_rate": training["learning_rate"],
    }
