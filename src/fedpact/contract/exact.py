"""The terms of exact sums. A scenario, an owner and an auditor all hold a study to these."""

from collections.abc import Iterator

from fedpact.contract.settings import TrainingSettings
from fedpact.contract.terms import Contract


def broken_terms(settings: TrainingSettings) -> Iterator[str]:
    """What these settings have that exact sums forbid. Each fits after "has", and names the key of a scenario."""
    secure = settings.secure
    assert secure
    rules = {
        "a model to train, and no [study]": settings.algorithm != "study" or settings.study is None,
        "a term for the site (study.site_term)": settings.study and settings.study.site_term,
        "no masks (privacy.aggregation)": settings.aggregation != "secure",
        "peers that need not be confirmed (privacy.confirmed_peers)": not secure.confirmed_peers,
        "rounds in which an owner answers alone (privacy.open_rounds)": secure.open_rounds,
        "rounds that leave some owners out (training.participation)": settings.participation != 1,
    }
    return (fault for fault, is_broken in rules.items() if is_broken)


def contract_faults(contract: Contract) -> Iterator[str]:
    """`broken_terms`, and what is wrong with the cohort."""
    secure, owners = contract.training.secure, contract.owners
    assert secure
    yield from broken_terms(contract.training)
    if len(owners) < secure.fewest_owners:
        yield f"{len(owners)} owners, where privacy.colluders = {secure.colluders} needs {secure.fewest_owners}"
    if any(owner.noise or owner.max_epsilon or owner.tier != secure.exact_tier for owner in owners):
        yield "an owner with noise, with a max_epsilon, or in another tier"
